// A fusion with at most one hero is the unit that an emitter turns into loops. Its root is an
// array, or a tuple of arrays with equal dimensions. All that is known about it is worked out here
// from its HLO.
//
// "In n blocks" means that an array is cut into n equal runs of its row-major elements.
#pragma once

#include <optional>
#include <vector>

#include "compiler/fusion/kinds.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// The most instructions in a fusion, unrolled copies included. It bounds the time to build a kernel
// and the depth of the emitter's recursion.
constexpr int64_t kLargestFusion = 1000;

// How a block fusion cuts its arrays. They are in `pieces` blocks in the sense above, of which each
// `line` lie along one dimension. A task takes `length` of those at once, or what is left of a
// line.
struct Blocking {
  int64_t pieces = 1;
  int64_t line = 1;
  int64_t length = 1;

  int64_t blocks_in_line() const { return ceil_div(line, length); }
  int64_t blocks() const { return pieces / line * blocks_in_line(); }
};

struct FusionAnalysis {
  struct Input {
    // In this many blocks, or any divisor, each block of the result reads only its own of the
    // input.
    int64_t aligned_blocks = 0;
    // Each element is read only by the step that writes the same position of the result.
    bool is_read_in_step = true;
  };

  const hlo::Computation* computation = nullptr;
  const hlo::Instruction* hero = nullptr;  // the root, for a plain loop
  Kind kind = Kind::kLoop;
  std::vector<Input> inputs;  // for each parameter
  // What the loops run over: the hero's result, or a reshape of it.
  Dims space;
  int64_t aligned_blocks = 1;  // between the hero and the root
  // Of a plain loop: the outer dimensions along which a transposed input lies.
  Dims transposed_dims;

  // Whether the fusion can work, and work well, on one such block at a time.
  bool splits_into(const Blocking& blocking) const;
};

// Nothing if no emitter takes the computation.
std::optional<FusionAnalysis> analyze_fusion(const hlo::Computation& computation);

// Into how many pieces each dimension is cut, if the blocks are boxes.
std::optional<Dims> block_grid(const Dims& dims, int64_t blocks);
// The box that `length` neighbouring pieces of that grid make.
Dims block_dims(Dims dims, const Dims& grid, int64_t length);

}  // namespace jaxe::fusion
