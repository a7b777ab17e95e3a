// The kinds of kernel. Most ops are evaluated one element at a time inside whatever consumes them.
// The rest are heroes: a kernel has at most one, and it sets the shape of the loops.
#pragma once

#include <optional>

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

enum class Kind : uint8_t {
  kNotFusible,
  kLoop,  // no hero
  // These may be followed, in their kernel, by ops that are one-to-one.
  kReduction,
  kMatmul,
  kScan,
  kButterfly,  // an FFT whose lines fit in registers or in local memory
  // These end their kernel. The first two work in place.
  kUpdate,
  kScatter,
  kSort,
  kTopK,
  kPanel,  // see hlo/panels.h
};

Kind kind_of(const hlo::Instruction& instruction);
bool takes_epilogue(const hlo::Instruction& hero);
// Whether only the GPU's schedule has a kernel for it.
bool needs_gpu(const hlo::Instruction& hero);

// The configuration of a scatter that does not work in place. Its windows are whole rows in
// ascending order, and then those that are dropped.
inline constexpr std::string_view kWritesAllRows = "jaxe.writes_all_rows";
inline bool writes_all_rows(const hlo::Instruction& scatter) {
  return scatter.attributes.backend_config == kWritesAllRows;
}
// The configuration of a convolution that is a hero, however small its window.
inline constexpr std::string_view kHasOwnLoops = "jaxe.has_own_loops";
// How many of the first operands are updated in place.
size_t in_place_count(const hlo::Instruction& instruction);

// A reduce-window in which each element combines all before it, or all after it, in one dimension.
struct Scan {
  int64_t dim;
  bool is_reverse;
};
std::optional<Scan> as_scan(const hlo::Instruction& instruction);

// A kernel joins no more arrays than this. A wider concatenation is left only where it can be a
// copy of each.
constexpr int64_t kMaxPieces = 32;

// A CPU's thin convolution keeps the weights of so many taps in registers, and slides them along.
constexpr int64_t kMostSlidingTaps = 9;

// The top-k kernel keeps a sorted list, which suits only small k.
constexpr int64_t kLargestTopK = 64;

// For a reduce like argmax, which only selects, and has the position along the reduced dimension
// among its inputs: the number of that input. It tells which of two partial results came first.
std::optional<size_t> position_input(const hlo::Instruction& reduce);

// The type that holds a sum's partial totals.
DType summing_type(DType dtype);

}  // namespace jaxe::fusion
