#include "compiler/hlo/panels.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// Factors some columns whose diagonal starts in the row `first`. Each step finishes one, and takes
// it out of those to its right. Nothing above the diagonal reaches what is on or below it.
Value factor_panel(Value panel, Value first) {
  const Axes axes = Axes::best_for(panel);
  const int64_t width = panel.size(2);
  const auto step = [&](Value k, const Values& state) -> Values {
    const Value x = state[0];
    const Value pivot_row = state[1] + k;
    const Value raw = axes.column_at(x, k);
    const Value root = hlo::elementwise(Opcode::kSqrt, {real_part(axes.row_at(raw, pivot_row))});
    const Value column =
        select(compare(Direction::kEq, axes.rows(raw), pivot_row),
               stretch(convert(root, x.dtype()), raw), scale(raw, Opcode::kDivide, root));
    const Value mirror =
        conjugate(axes.transposed(dynamic_slice_in_dim(column, axes.row, state[1], width)));
    const Value reduced = select(compare(Direction::kGt, axes.columns(x), k),
                                 x - stretch(column, x) * stretch(mirror, x), x);
    return {select(compare(Direction::kEq, axes.columns(x), k), stretch(column, x), reduced),
            state[1]};
  };
  const Value x = for_loop(width, {axes.from_batch_first(panel), first}, step)[0];
  return axes.to_batch_first(
      zero_unless(compare(Direction::kGe, axes.rows(x), axes.columns(x) + first), x));
}

// Columns of the factor that are not known yet are zero, so each step can multiply by all of it.
Value factor_looking_left(Value a, int64_t width) {
  const auto step = [&](Value count, const Values& state) -> Values {
    const Value first = count * static_cast<double>(width);
    const Value factor = state[1];
    const Value known = matmul(factor, adjoint(dynamic_slice_in_dim(factor, 1, first, width)));
    const Value panel =
        factor_panel(dynamic_slice_in_dim(state[0], 2, first, width) - known, first);
    return {state[0], dynamic_update_in_dim(factor, panel, 2, first)};
  };
  return for_loop(a.size(1) / width, {a, filled_like(a, 0)}, step)[1];
}

// A step is the panel's kernel, and a matmul in place that takes it out of the later columns. The
// earlier ones meet only its zeros.
Value factor_looking_right(Value a, int64_t width) {
  const auto step = [&](Value count, const Values& state) -> Values {
    const Value first = count * static_cast<double>(width);
    const Value x = state[0];
    const Value panel =
        hlo::panel(hlo::PanelOp::kCholesky, dynamic_slice_in_dim(x, 2, first, width), first);
    return {with_panel(x - matmul(panel, adjoint(panel)), panel, count)};
  };
  return for_loop(a.size(1) / width, {a}, step)[0];
}

Value factor_lower(Value a, int64_t whole_size, Blocking blocking) {
  const int64_t size = a.size(1);
  if (size <= blocking.width) {
    const Value first = scalar(a, DType::kS32, 0);
    return blocking.has_panels ? hlo::panel(hlo::PanelOp::kCholesky, a, first)
                               : factor_panel(a, first);
  }
  const int64_t cut = cut_point(size, whole_size, blocking);
  if (cut == 0) {
    const auto factor = blocking.has_panels ? factor_looking_right : factor_looking_left;
    return submatrix(factor(pad_to_whole_blocks(a, blocking), blocking.width), 0, size, 0, size);
  }
  const Value top = factor_lower(submatrix(a, 0, cut, 0, cut), whole_size, blocking);
  const Value below =
      adjoint(solve_triangular(top, adjoint(submatrix(a, cut, size, 0, cut)), {}, blocking));
  const Value bottom = factor_lower(
      submatrix(a, cut, size, cut, size) - matmul(below, adjoint(below)), whole_size, blocking);
  return hlo::concatenate({pad_in_dim(top, 2, 0, size - cut), hlo::concatenate({below, bottom}, 2)},
                          1);
}

}  // namespace

Value cholesky_factor(Value a, Blocking blocking) { return factor_lower(a, a.size(1), blocking); }

// A matrix that is not positive definite gives NaN throughout.
Value expand_cholesky(Instruction& instruction, const Target& target) {
  const auto as_lower = [&](Value x) {
    return instruction.attributes.triangular.lower ? x : Axes().transposed(x);
  };
  const Value a = as_lower(as_matrices(operand_of(instruction, 0)));
  const Value factor = cholesky_factor(a, Blocking::of(target, a.dtype()));
  const Value is_positive = compare(Direction::kGt, real_part(Axes().diagonal(factor)), 0);
  const Value is_definite = reduce(is_positive, Opcode::kAnd, scalar(a, DType::kPred, 1), {1, 2});
  return from_matrices(as_lower(nan_unless(is_definite, factor)), instruction.shape);
}

}  // namespace jaxe::passes
