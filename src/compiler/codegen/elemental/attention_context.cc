#include "compiler/codegen/elemental/attention_context.h"

#include <limits>
#include <numbers>

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen {
namespace {

using kernel::below;

// For powers that are not positive. The CPU's library leaves its vectors for those that underflow,
// as all masked ones do.
Value power_of_two(Value x) {
  if (x.builder().is_gpu()) return kernel::call("exp2", {x});
  // Of (2^f - 1) / f for |f| <= 1/2, from the highest power down. The error is below 1e-7.
  constexpr double kCoefficients[] = {0.00132647272, 0.00967151281, 0.0555073374, 0.240222421,
                                      0.693146978};
  // Adding this leaves the biased exponent in the lowest bits.
  constexpr double kRounder = 0x1.8p23 + 127;
  x = select(x < -127, -127, x);
  x = select(x > 128, 128, x);
  const Value rounded = x + kRounder;
  const Value fraction = x - (rounded - kRounder);
  Value sum = like(x, kCoefficients[0]);
  for (const double coefficient : std::span(kCoefficients).subspan(1))
    sum = multiply_add(sum, fraction, like(x, coefficient));
  return multiply_add(sum, fraction, like(x, 1)) * bitcast(as_unsigned(rounded) << 23, DType::kF32);
}

Elemental bound_values(const AttentionContext& context) {
  Elemental values(context.builder);
  for (size_t i = 0; i < context.inputs.size(); ++i)
    values.bind(*context.attention.computation->parameters()[i], context.inputs[i]);
  return values;
}

}  // namespace

Value minus_infinity(Builder& builder) {
  return builder.real(DType::kF32, -std::numeric_limits<double>::infinity());
}

Number AttentionContext::read(const fusion::Attention::Matrices& matrices, const Index& batch,
                              const Index& position, const Index& feature) const {
  if (matrices.source->opcode != hlo::Opcode::kParameter) {
    Indices index{batch, assume(position, below(matrices.positions)),
                  assume(feature, below(matrices.features))};
    if (matrices.is_transposed) std::swap(index[1], index[2]);
    return bound_values(*this).at(*matrices.source, index);
  }
  const Index within = matrices.is_transposed ? feature * matrices.positions + position
                                              : position * matrices.features + feature;
  return array_of(matrices).read(builder,
                                 batch * (matrices.positions * matrices.features) + within);
}

std::optional<Elemental::Source> AttentionContext::source_of(
    const fusion::Attention::Matrices& matrices, const Index& batch, const Index& position,
    const Index& feature) const {
  Indices index{batch, position, feature};
  if (matrices.is_transposed) std::swap(index[1], index[2]);
  const hlo::Instruction* source = matrices.source;
  for (; fusion::is_view(*source); source = source->operand(0))
    index = fusion::source_index(*source, index, {});
  if (source->opcode != hlo::Opcode::kParameter) return std::nullopt;
  return Elemental::Source{inputs[source->attributes.index], fusion::position_in(*source, index)};
}

void AttentionContext::store(const fusion::Attention::Product& product, const Index& batch,
                             const Index& first, const Index& owned, std::span<const Value> totals,
                             Value sum) const {
  const hlo::Instruction& result = *attention.computation->root()->operand(product.result);
  Indices positions;
  Numbers numbers;
  bool are_neighbours = true;
  for (int64_t i = 0; i < std::ssize(totals); ++i) {
    Elemental values(builder);
    values.bind(*product.dot, Numbers{{DType::kF32, totals[i]}});
    if (attention.sums) values.bind(*attention.sums, Numbers{{DType::kF32, sum}});
    const Indices index = index_after(*product.dot, {batch, first + i, owned}, result);
    numbers.push_back(values.at(result, index));
    positions.push_back(fusion::position_in(result, index));
    are_neighbours &= positions[i] == positions[0] + i;
  }
  const Array& output = outputs[product.result];
  if (are_neighbours && !is_complex(output.dtype)) {
    std::vector<Value> lanes;
    for (const Number& number : numbers) lanes.push_back(number.value);
    return output.store(positions[0] + builder.lane(static_cast<int>(lanes.size())),
                        {output.dtype, make_vector(lanes)});
  }
  for (size_t i = 0; i < numbers.size(); ++i) output.store(positions[i], numbers[i]);
}

Number AttentionContext::evaluate(const hlo::Instruction& instruction, const Index& batch,
                                  const Index& owned, const Index& streamed,
                                  std::span<const Value> scores) const {
  Elemental values = bound_values(*this);
  for (size_t i = 0; i < scores.size(); ++i)
    values.bind(*attention.scores[i].dot, Numbers{{DType::kF32, scores[i]}});
  Indices index(3, assume(streamed, below(attention.streamed)));
  index[hlo::kBatchDim] = batch;
  index[attention.owned_dim] = assume(owned, below(attention.owned));
  if (attention.exponential && !attention.logits) {
    const Value power = values.at(*attention.exponential->operand(0), index).value;
    values.bind(*attention.exponential,
                Numbers{{DType::kF32, power_of_two(power * std::numbers::log2e)}});
  }
  return values.at(instruction, index);
}

Index AttentionContext::alternate_ends(const Index& number, int64_t count) const {
  return select(within(builder, number % 2, {0, 0}).holds, number / 2, count - 1 - number / 2,
                below(count));
}

StreamedRange AttentionContext::range_of(const Index& batch, const Index& owned) const {
  if (!attention.ranges)
    return {builder.integer(DType::kS32, 0), builder.integer(DType::kS32, attention.streamed)};
  const Index position = batch * attention.owned + min(builder, owned, attention.owned - 1);
  const auto bound = [&](int64_t number) {
    const Index start = number * attention.batches * attention.owned;
    return clamp(inputs[*attention.ranges].read(builder, start + position).value,
                 {0, attention.streamed});
  };
  return {bound(0), bound(1)};
}

Value AttentionContext::can_skip(Value maximum) const {
  return maximum > inputs[attention.threshold.value()].read(builder, 0).value;
}

void AttentionContext::stream(const StreamedRange& likely, int64_t length,
                              const std::function<Value()>& can_stop,
                              const std::function<void(const Index&, const Index&)>& body) const {
  const auto run = [&](Value first, Value end) {
    body(builder.index_of(first, {0, length}), builder.index_of(end, {0, length}));
  };
  if (!attention.threshold) return run(likely.first, likely.end);
  // Then what is before it, and what is after.
  const kernel::Variable rounds(like(likely.first, 0), 1);
  builder.forever(1, [&] {
    const Value round = rounds.get();
    run(select(round == 0, likely.first, select(round == 1, 0, max(likely.first, likely.end))),
        select(round == 0, likely.end, select(round == 2, length, likely.first)));
    builder.leave_loop_if((round == 2) | can_stop());
    rounds.set(round + 1);
  });
}

RunningSoftmax::RunningSoftmax(Value old_maximum, Value largest_logit)
    : old_maximum_(old_maximum), maximum_(max(largest_logit, old_maximum)) {}

Value RunningSoftmax::weight(Value logit) const {
  const Value shift = select(maximum_ == minus_infinity(logit.builder()), 0, maximum_);
  return power_of_two((logit - shift) * std::numbers::log2e);
}

Value RunningSoftmax::final_sum(Value maximum, Value sum) {
  return select(maximum == minus_infinity(sum.builder()), std::numeric_limits<double>::quiet_NaN(),
                sum);
}

}  // namespace jaxe::codegen
