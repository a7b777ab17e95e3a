#include "compiler/kernel/index_values.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/shape.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::kernel {
namespace {

// A bound on every partial sum of the index's terms.
int64_t magnitude(const Index& index) {
  int64_t sum = std::abs(index.constant());
  for (const Index::Term& term : index.terms()) {
    const Range range = term.atom->range;
    sum += std::max(std::abs(range.lo), std::abs(range.hi)) * std::abs(term.scale);
  }
  return sum;
}

Value evaluate_resolved(Builder& builder, const Index& index);

Value evaluate_atom(Builder& builder, const Atom& atom) {
  if (atom.kind == Atom::Kind::kVariable) return builder.value_of(atom);
  // Unsigned division is the cheapest, and rounds down once the operand is made non-negative.
  const int64_t periods = ceil_div(std::max<int64_t>(-atom.operand.range().lo, 0), atom.divisor);
  Value operand = evaluate_resolved(builder, atom.operand + periods * atom.divisor);
  if (index_type({0, atom.divisor}) == DType::kS64) operand = convert(operand, DType::kS64);
  operand = as_unsigned(operand);
  if (atom.kind == Atom::Kind::kRemainder) return as_signed(operand % atom.divisor);
  return as_signed(operand / atom.divisor) - periods;
}

Value evaluate_resolved(Builder& builder, const Index& index) {
  const DType scalar = index_type({0, magnitude(index)});
  std::vector<Value> terms;
  for (const Index::Term& term : index.terms()) {
    terms.push_back(convert(evaluate_atom(builder, *term.atom), scalar) * term.scale);
  }
  if (terms.empty()) return builder.integer(scalar, index.constant());
  // What is the same in all trips of a loop is then added up outside it.
  if (builder.is_gpu())
    std::ranges::stable_sort(terms, {}, [&](Value term) { return builder.depth_of(term); });
  std::stable_partition(terms.begin(), terms.end(), [](Value term) { return term.lanes() == 1; });
  Value sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i];
  return sum + index.constant();
}

Value in_range(Builder& builder, const Index& index, Range range) {
  const Range known = index.range();
  if (known.hi < range.lo || known.lo > range.hi) return builder.boolean(false);
  Value holds = builder.boolean(true);
  if (known.lo < range.lo) holds = holds & (evaluate_resolved(builder, index) >= range.lo);
  if (known.hi > range.hi) holds = holds & (evaluate_resolved(builder, index) <= range.hi);
  return holds;
}

// Whether no vector of lanes `first + [0, span]` has lanes on both sides of `edge`.
bool never_straddles(const Index& first, int64_t span, int64_t edge) {
  const Range range = first.range();
  if (range.lo >= edge || range.hi + span < edge) return true;
  int64_t step = 0;
  for (const Index::Term& term : first.terms()) step = std::gcd(step, term.scale);
  if (step == 0) return false;
  const int64_t past_edge = ((first.constant() - edge) % step + step) % step;
  return past_edge + span < step;
}

}  // namespace

DType index_type(Range range) {
  constexpr Range kInt32{std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max()};
  return kInt32.contains(range) ? DType::kS32 : DType::kS64;
}

Value evaluate(Builder& builder, const Index& index) {
  return evaluate_resolved(builder, resolve(index));
}

bool LanePattern::is_contiguous() const { return offsets == iota_dims(lanes); }

LanePattern lane_pattern(Builder& builder, const Index& index) {
  LanePattern pattern{1, index, {0}};
  const bool varies_with_data = any_variable(index, [&](const Atom& variable) {
    const int lanes = builder.value_of(variable).lanes();
    pattern.lanes = std::max(pattern.lanes, lanes);
    return lanes > 1 && &variable != builder.lane(lanes).as_atom();
  });
  if (varies_with_data) return {pattern.lanes};
  if (pattern.lanes == 1) return pattern;

  const Index lane = builder.lane(pattern.lanes);
  pattern.first = substitute(index, lane, 0);
  const Index varying = index - pattern.first;
  for (int i = 1; i < pattern.lanes; ++i) {
    const Index offset = substitute(varying, lane, i);
    if (!offset.is_constant()) return {pattern.lanes};
    pattern.offsets.push_back(offset.constant());
  }
  return pattern;
}

Condition within(Builder& builder, const Index& index, Range range) {
  if (range.contains(index.range())) return {builder.boolean(true), builder.boolean(true)};
  const Index resolved = resolve(index);
  const LanePattern pattern = lane_pattern(builder, resolved);
  if (pattern.offsets.empty()) return {in_range(builder, resolved, range), builder.boolean(true)};

  const auto [least, most] = std::minmax_element(pattern.offsets.begin(), pattern.offsets.end());
  const Index lowest = pattern.first + *least;
  const int64_t span = *most - *least;
  const Value may_hold = in_range(builder, lowest, {range.lo - span, range.hi});
  const bool lanes_agree =
      never_straddles(lowest, span, range.lo) && never_straddles(lowest, span, range.hi + 1);
  return {lanes_agree ? may_hold : in_range(builder, resolved, range), may_hold};
}

Index min(Builder& builder, const Index& a, const Index& b) {
  Index x = resolve(a);
  Index y = resolve(b);
  const Range difference = (x - y).range();
  if (difference.hi <= 0) return x;
  if (difference.lo >= 0) return y;
  const DType scalar = index_type({0, std::max(magnitude(x), magnitude(y))});
  const Value least = min(convert(evaluate_resolved(builder, x), scalar),
                          convert(evaluate_resolved(builder, y), scalar));
  return builder.index_of(
      least, {std::min(x.range().lo, y.range().lo), std::min(x.range().hi, y.range().hi)});
}

Index select(Value condition, const Index& if_true, const Index& if_false, Range range) {
  if (const std::optional<int64_t> known = condition.constant_bits())
    return *known != 0 ? if_true : if_false;
  Builder& builder = condition.builder();
  const DType scalar = index_type(range);
  return builder.index_of(select(condition, convert(evaluate(builder, if_true), scalar),
                                 convert(evaluate(builder, if_false), scalar)),
                          range);
}

Index narrow(Builder& builder, const Index& index, Range range) {
  Index resolved = resolve(index);
  if (range.contains(resolved.range())) return resolved;
  return builder.index_of(evaluate_resolved(builder, resolved), range);
}

}  // namespace jaxe::kernel
