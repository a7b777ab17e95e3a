#include <algorithm>

#include "compiler/hlo/panels.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// One work-group would take too long over more elements.
constexpr int64_t kLargestPanel = 4 << 20;
constexpr int64_t kPanelWidth = 32;

// What LAPACK compares when it chooses a pivot.
Value sum_of_parts(Value x) {
  if (!is_complex(x.dtype())) return magnitude(x);
  return magnitude(real_part(x)) + magnitude(hlo::elementwise(Opcode::kImag, {x}));
}

// Rows move by selection, so every matrix of a vector can have a pivot of its own.
LuFactors factor_by_columns(Value a) {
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

// x[i, rows[i, j], k] at [i, j, k].
Value permute_rows(Value x, Value rows) {
  return build(x, Opcode::kGather, {x, rows},
               {.slice_sizes = {1, 1, x.size(2)}, .indexing = {{2}, {1}, {1}, 2, {0}, {0}}});
}

// Zero rows and columns are never chosen over others.
LuFactors factor_by_panels(Value a, Blocking blocking) {
  const Axes axes;
  const int64_t count = std::min(a.size(1), a.size(2));
  const int64_t whole = round_up(count, kPanelWidth);
  const auto step = [&](Value index, const Values& state) -> Values {
    const Value first = index * kPanelWidth;
    const Values parts = leaves(hlo::panel(
        hlo::PanelOp::kLu, dynamic_slice_in_dim(state[0], 2, first, kPanelWidth), first));
    const Value panel = parts[0];
    const auto diagonal_rows = [&](Value x) {
      return dynamic_slice_in_dim(x, 1, first, kPanelWidth);
    };
    const Value upper =
        solve_triangular(diagonal_rows(panel), permute_rows(state[0], diagonal_rows(parts[2])),
                         {.has_unit_diagonal = true}, blocking);
    const Value x = permute_rows(state[0], parts[2]);
    const Value reduced = axes.transposed(
        with_panel(axes.transposed(select(compare(Direction::kGe, axes.rows(x), first),
                                          x - matmul(panel, upper), x)),
                   axes.transposed(upper), index));
    return {with_panel(select(compare(Direction::kGe, axes.columns(x), first), reduced, x), panel,
                       index),
            dynamic_update_in_dim(state[1], parts[1], 2, first)};
  };
  const Value pivots = filled(a, Shape::array(DType::kS32, {a.size(0), 1, whole}), 0);
  const Value padded =
      pad_to_at_least(a, round_up(a.size(1), kPanelWidth), round_up(a.size(2), kPanelWidth));
  const Values last = for_loop(whole / kPanelWidth, {padded, pivots}, step);
  return {submatrix(last[0], 0, a.size(1), 0, a.size(2)), slice_in_dim(last[1], 2, 0, count)};
}

}  // namespace

LuFactors lu_factors(Value a, Blocking blocking) {
  if (!blocking.has_panels || a.size(1) * std::min(a.size(2), blocking.width) > kLargestPanel)
    return factor_by_columns(a);
  if (a.size(2) > blocking.width) return factor_by_panels(a, blocking);
  const Values parts = leaves(hlo::panel(hlo::PanelOp::kLu, a, scalar(a, DType::kS32, 0)));
  return {parts[0], parts[1]};
}

}  // namespace jaxe::passes
