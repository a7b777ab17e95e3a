#include "compiler/fusion/thin_dots.h"

#include <algorithm>

#include "compiler/fusion/kinds.h"
#include "compiler/fusion/quantized_weights.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;

constexpr int64_t kShortestK = 256;
constexpr int64_t kFewestWeights = int64_t{1} << 16;

}  // namespace

bool left_is_larger(const Instruction& dot) {
  return dot.operand(0)->shape.element_count() >= dot.operand(1)->shape.element_count();
}

bool is_thin_dot(const Instruction& instruction) {
  return instruction.opcode == Opcode::kDot && kind_of(instruction) == Kind::kReduction;
}

bool has_few_rows(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kDot || !is_float(instruction.shape.dtype)) return false;
  const hlo::DotDims& dims = instruction.attributes.dot;
  const bool is_left = left_is_larger(instruction);
  const Shape& large = instruction.operand(is_left ? 0 : 1)->shape;
  const Shape& small = instruction.operand(is_left ? 1 : 0)->shape;
  const Dims& contracting = is_left ? dims.lhs_contracting : dims.rhs_contracting;
  return contracting == Dims{large.rank() - 1} && dims.lhs_batch.empty() &&
         large.dims.back() >= kShortestK && large.element_count() >= kFewestWeights &&
         small.element_count() <= kMaxFewRows * large.dims.back();
}

Value multiply_and_reduce(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  const bool is_left = left_is_larger(dot);
  const DType dtype = summing_type(dot.shape.dtype);
  const Value large = widen_operand(operand_of(dot, is_left ? 0 : 1), dtype);
  const Value small = convert(operand_of(dot, is_left ? 1 : 0), dtype);
  const Dims left_shared = joined(dims.lhs_batch, dims.lhs_contracting);
  const Dims right_shared = joined(dims.rhs_batch, dims.rhs_contracting);
  const Dims& small_shared = is_left ? right_shared : left_shared;
  const Dims small_free = other_dims(small.rank(), small_shared);

  // The products' dimensions are the large operand's and the small one's free ones. Those come just
  // before a last one that is summed, where their sums can share its loads.
  const bool sums_last =
      contains(is_left ? dims.lhs_contracting : dims.rhs_contracting, large.rank() - 1);
  const Dims free_sizes = pick(small.dims(), small_free);
  const int64_t first_free = sums_last && product(free_sizes) > 1 ? large.rank() - 1 : 0;
  Dims own_small = iota_dims(std::ssize(small_free));
  for (int64_t& place : own_small) place += first_free;
  Dims product_dims = large.dims();
  product_dims.insert(product_dims.begin() + first_free, free_sizes.begin(), free_sizes.end());
  const Dims large_places = other_dims(std::ssize(product_dims), own_small);
  const Dims shared_places = pick(large_places, is_left ? left_shared : right_shared);
  const Dims small_dims = joined(small_free, small_shared);
  const Dims small_places = joined(own_small, shared_places);
  const auto ranking = [](const Dims& values) {
    Dims order = iota_dims(std::ssize(values));
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return values[a] < values[b]; });
    return order;
  };
  const Dims ascending = ranking(small_places);
  Value weights = broadcast(large, product_dims, large_places);
  Value inputs = broadcast(transpose(small, pick(small_dims, ascending)), product_dims,
                           pick(small_places, ascending));

  const auto batch_end = shared_places.begin() + std::ssize(dims.lhs_batch);
  Dims summed(batch_end, shared_places.end());
  std::sort(summed.begin(), summed.end());
  // With a loop for each group of weights, its scale is read only once.
  if (const int64_t group = group_size(*dot.operand(is_left ? 0 : 1)); sums_last && group > 1) {
    Dims in_groups = joined(product_dims, Dims{group});
    in_groups[product_dims.size() - 1] /= group;
    weights = reshape(weights, in_groups);
    inputs = reshape(inputs, in_groups);
    summed.push_back(std::ssize(product_dims));
  }
  const Dims own_large = other_dims(std::ssize(product_dims), small_places);
  const Dims result_places =
      joined(joined({shared_places.begin(), batch_end}, is_left ? own_large : own_small),
             is_left ? own_small : own_large);
  return convert(transpose(sum(weights * inputs, summed), ranking(ranking(result_places))),
                 dot.shape.dtype);
}

}  // namespace jaxe::fusion
