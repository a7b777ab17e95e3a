#include "compiler/fusion/split_reductions.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Value;

constexpr int64_t kRunElements = 4096;
constexpr int64_t kShortestRun = 64;
// Beyond this many reduced elements in one accumulator, a float32 sum is noticeably worse than a
// tree's.
constexpr int64_t kMaxReducedInLane = 1024;
constexpr int64_t kMinSharedElements = 32768;
constexpr int64_t kManyColumns = 1024;
constexpr int64_t kWidestVector = 8;
constexpr int64_t kRowsPerColumn = 16;
constexpr int64_t kMaxRowsInGroup = 32768;

// How many reduced elements a run should have, or 0 to leave the reduction whole.
int64_t wanted_run(const Instruction& reduce, const Target& target) {
  const Dims& dims = reduce.operand(0)->shape.dims;
  const Dims& reduced = reduce.attributes.dimensions;
  const int64_t reduced_elements = product(reduced_dims_of(reduce));
  // The results that lie side by side in a row of the input.
  const int64_t columns =
      product(std::span(dims).subspan(*std::max_element(reduced.begin(), reduced.end()) + 1));
  const int64_t outer_results =
      product(std::span(dims).first(*std::min_element(reduced.begin(), reduced.end())));
  // So many columns, read in vectors, keep a GPU's memory busy. Each work-group shares out the
  // rows.
  if (is_gpu(target) && columns >= kManyColumns && columns % kWidestVector == 0 &&
      reduced_elements <= std::min(kRowsPerColumn * columns, kMaxRowsInGroup)) {
    return 0;
  }
  const int64_t lanes = target.vector_bytes / 4;
  const int64_t run = std::clamp(kRunElements / columns, kShortestRun,
                                 columns == 1 ? kRunElements : kMaxReducedInLane);
  const bool needs_tasks =
      outer_results < 4 * target.compute_units && product(dims) >= kMinSharedElements;
  const bool needs_accuracy = reduced_elements > kMaxReducedInLane * (columns == 1 ? lanes : 1);
  return reduced_elements >= 2 * run && (needs_tasks || needs_accuracy) ? run : 0;
}

// The divisor that is nearest to `wanted`, if one is within a factor of two.
int64_t divisor_near(int64_t number, int64_t wanted) {
  for (int64_t distance = 0; distance <= wanted; ++distance) {
    if (number % (wanted + distance) == 0) return wanted + distance;
    if (2 * distance < wanted && number % (wanted - distance) == 0) return wanted - distance;
  }
  return 0;
}

// Returns the reduce of the runs' results, or nothing.
Instruction* split(Instruction& reduce, const Target& target) {
  if (reduce.opcode != hlo::Opcode::kReduce || reduce.attributes.dimensions.empty()) return nullptr;
  const std::optional<hlo::Opcode> combiner = simple_combiner(*reduce.called[0]);
  int64_t wanted = combiner ? wanted_run(reduce, target) : 0;
  if (wanted == 0) return nullptr;
  Value input = operand_of(reduce, 0);
  const Value identity =
      constant(input, Shape::array(input.dtype()), *identity_of(*combiner, input.dtype()));

  // A run takes whole inner dimensions, and then a piece of one. Dimensions are never merged, since
  // that would make the indices of the fused producers irregular.
  Dims outer = reduce.attributes.dimensions;
  std::sort(outer.begin(), outer.end());
  Dims inner;
  for (; input.size(outer.back()) < 2 * wanted; outer.pop_back()) {
    if (outer.size() == 1) return nullptr;
    wanted = std::max<int64_t>(wanted / input.size(outer.back()), 1);
    inner.insert(inner.begin(), outer.back() + 1);
  }
  const int64_t dim = outer.back();
  int64_t piece = divisor_near(input.size(dim), wanted);
  if (piece == 0 && !inner.empty()) piece = 1;
  if (piece == 0) {
    piece = wanted;
    std::vector<hlo::PadDim> padding(input.rank());
    padding[dim].high = round_up(input.size(dim), piece) - input.size(dim);
    input = pad(input, identity, padding);
  }
  Dims dims = input.dims();
  dims[dim] /= piece;
  dims.insert(dims.begin() + dim + 1, piece);
  inner.insert(inner.begin(), dim + 1);

  const Value runs = build(input, hlo::Opcode::kReduce, {reshape(input, dims), identity},
                           {.dimensions = inner}, {}, reduce.called);
  const Value total = build(input, hlo::Opcode::kReduce, {runs, operand_of(reduce, 1)},
                            {.dimensions = outer}, {}, reduce.called);
  reduce.replace_uses_with(total.get());
  return total.get();
}

}  // namespace

void split_reductions(hlo::Computation& computation, const Target& target) {
  for (Instruction* instruction : computation.post_order()) {
    while (instruction != nullptr) instruction = split(*instruction, target);
  }
}

}  // namespace jaxe::fusion
