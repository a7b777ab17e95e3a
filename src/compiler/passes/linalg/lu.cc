#include <algorithm>

#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// What LAPACK compares when it chooses a pivot.
Value sum_of_parts(Value x) {
  if (!is_complex(x.dtype())) return magnitude(x);
  return magnitude(real_part(x)) + magnitude(hlo::elementwise(Opcode::kImag, {x}));
}

}  // namespace

// Rows move by selection, so every matrix of a vector can have a pivot of its own.
LuFactors lu_factors(Value a) {
  const Axes axes = Axes::best_for(a);
  const int64_t count = std::min(a.size(1), a.size(2));
  const auto step = [&](Value k, const Values& state) -> Values {
    const Value x = state[0];
    const auto is_row = [&](Direction direction, Value like, Value row) {
      return compare(direction, axes.rows(like), row.rank() == 0 ? row : stretch(row, like));
    };
    const Value sizes = sum_of_parts(axes.column_at(x, k));
    const Value is_open = is_row(Direction::kGe, sizes, k);
    const Value largest = largest_along(zero_unless(is_open, sizes), {axes.row});
    // With a NaN among them none is smaller, and the row stays.
    const Value is_smaller = compare(Direction::kLt, sizes, stretch(largest, sizes));
    const Value pivot =
        axes.first_row_where(is_open & hlo::elementwise(Opcode::kNot, {is_smaller}));

    const Value is_pivot = is_row(Direction::kEq, x, pivot);
    const Value top = sum_along(zero_unless(is_pivot, x), axes.row);
    const Value swapped = select(is_row(Direction::kEq, x, k), stretch(top, x),
                                 select(is_pivot, stretch(axes.row_at(x, k), x), x));
    const Value column = axes.column_at(swapped, k);
    const Value divisor = stretch(axes.column_at(top, k), column);
    const Value ratios =
        stretch(select(compare(Direction::kEq, divisor, 0), column, column / divisor), x);
    const Value reduced = select(compare(Direction::kGt, axes.columns(x), k),
                                 swapped - ratios * stretch(top, x), swapped);
    const Value below = select(compare(Direction::kEq, axes.columns(x), k), ratios, reduced);
    return {select(is_row(Direction::kGt, x, k), below, swapped),
            dynamic_update_in_dim(state[1], pivot, axes.column, k)};
  };
  const Value pivots = filled(a, Shape::array(DType::kS32, {a.size(0), 1, count}), 0);
  const Values last =
      for_loop(count, {axes.from_batch_first(a), axes.from_batch_first(pivots)}, step);
  return {axes.to_batch_first(last[0]), axes.to_batch_first(last[1])};
}

}  // namespace jaxe::passes
