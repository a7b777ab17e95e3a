#include "compiler/codegen/elemental/scan_lines.h"

#include "compiler/hlo/combiners.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {
namespace {

constexpr int64_t kLongestPlainSum = 64;

Number map_pairs(const Number& a, const Number& b,
                 const std::function<Value(Value, Value)>& function) {
  return {a.dtype, function(a.value, b.value),
          is_complex(a.dtype) ? function(a.imaginary, b.imaginary) : Value()};
}

// Knuth's: exact whichever is larger.
Value rounding_error_of_sum(Value a, Value b) {
  const Value sum = a + b;
  const Value of_b = sum - a;
  return (a - (sum - of_b)) + (b - of_b);
}

Value add(Value a, Value b) { return a + b; }

}  // namespace

ScanLines::ScanLines(const FusionContext& context)
    : context_(context),
      reduction_(context.values, context.hero()),
      scan_(*fusion::as_scan(context.hero())),
      lines_(context.box),
      compensates_(length() > kLongestPlainSum &&
                   hlo::simple_combiner(*context.hero().called[0]) == hlo::Opcode::kAdd &&
                   is_float(component_type(context.hero().shape.dtype)) &&
                   byte_width(context.hero().shape.dtype) >= 4) {
  lines_.dims[scan_.dim] = 1;
}

Indices ScanLines::index_at(Indices line, const Index& step) const {
  line[scan_.dim] = scan_.is_reverse ? length() - 1 - step : step;
  return line;
}

Numbers ScanLines::inputs_at(const Indices& index) const {
  return context_.values.operands_at(context_.hero(), 0, context_.hero().operands().size() / 2,
                                     index);
}

// The combiner always sees its operands in the order of their positions.
Numbers ScanLines::extend(const Numbers& total, const Numbers& next) const {
  return scan_.is_reverse ? reduction_.combine(next, total) : reduction_.combine(total, next);
}

Numbers ScanLines::carry_of(Numbers total) const {
  if (compensates_) total.push_back(zero(context_.builder, total[0].dtype));
  return total;
}

Numbers ScanLines::advance(const Numbers& carry, const Numbers& next) const {
  if (!compensates_) return extend(carry, next);
  return {map_pairs(carry[0], next[0], add),
          map_pairs(carry[1], map_pairs(carry[0], next[0], rounding_error_of_sum), add)};
}

Numbers ScanLines::total_of(const Numbers& carry) const {
  if (!compensates_) return carry;
  // The loss is NaN once the total is not finite, and adding a zero could change the sign of
  // another.
  return {map_pairs(carry[0], carry[1], [](Value total, Value lost) {
    return select(kernel::call("fabs", {lost}) > 0.0, total + lost, total);
  })};
}

}  // namespace jaxe::codegen
