// Householder QR in LAPACK's conventions. A reflector is I - tau v v^H; its vector has a one on the
// diagonal, and the rest of it is stored below.
#include <algorithm>

#include "base/error.h"
#include "compiler/hlo/panels.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

constexpr int64_t kBlock = 32;
// With more elements, a few launches for each column beat one work-group.
constexpr int64_t kLargestPanel = 256 << 10;

struct Reflectors {
  Value packed;
  Value taus;  // a row
};

struct Reflector {
  Value vector;
  Value tau;
  Value diagonal;  // what the column has there afterwards
};

// The reflector that clears `column` below the row `pivot`.
Reflector reflector_for(Value column, Value pivot, const Axes& axes) {
  const Value is_below = compare(Direction::kGt, axes.rows(column), pivot);
  const Value alpha = axes.row_at(column, pivot);
  const Value tail = zero_unless(is_below, column);
  const Value tail_size = largest_along(magnitude(tail), {axes.row});
  // Squares are taken of scaled values, which can neither overflow nor all vanish.
  const Value unit = hlo::elementwise(Opcode::kMaximum, {tail_size, magnitude(alpha)});
  const auto scaled_square = [&](Value x) {
    const Value scaled = scale(x, Opcode::kDivide, unit);
    return real_part(scaled * conjugate(scaled));
  };
  const Value squares = sum_along(scaled_square(tail), axes.row) + scaled_square(alpha);
  const Value norm = unit * hlo::elementwise(Opcode::kSqrt, {squares});
  const Value beta = select(compare(Direction::kLt, real_part(alpha), 0), norm, -norm);
  const Value gap = convert(beta, column.dtype()) - alpha;
  const Value is_needed =
      compare(Direction::kNe, tail_size, 0) | compare(Direction::kNe, alpha, conjugate(alpha));
  const Value is_pivot = compare(Direction::kEq, axes.rows(column), pivot);
  const Value below =
      zero_unless(is_below & stretch(is_needed, column), -column / stretch(gap, column));
  return {select(is_pivot, scalar(column, column.dtype(), 1), below),
          zero_unless(is_needed, scale(gap, Opcode::kDivide, beta)),
          select(is_needed, convert(beta, column.dtype()), alpha)};
}

// Clears `count` columns, whose diagonal starts in the row `first`, one at a time.
Reflectors factor_panel(Value panel, Value first, int64_t count, Blocking blocking) {
  if (blocking.has_panels && panel.size(1) * panel.size(2) <= kLargestPanel) {
    const Values parts = leaves(hlo::panel(hlo::PanelOp::kQr, panel, first));
    return {parts[0], parts[1]};
  }
  const Axes axes = Axes::best_for(panel);
  const auto step = [&](Value k, const Values& state) -> Values {
    const Value x = state[0];
    const Value pivot = state[2] + k;
    const Value column = axes.column_at(x, k);
    const Reflector reflector = reflector_for(column, pivot, axes);
    const Value v = stretch(reflector.vector, x);
    const Value overlaps = sum_along(conjugate(v) * x, axes.row);
    const Value reflected =
        x - v * stretch(stretch(conjugate(reflector.tau), overlaps) * overlaps, x);
    const Value upper = select(compare(Direction::kEq, axes.rows(column), pivot),
                               stretch(reflector.diagonal, column), column);
    const Value packed =
        select(compare(Direction::kGt, axes.rows(column), pivot), reflector.vector, upper);
    const Value rest = select(compare(Direction::kGt, axes.columns(x), k), reflected, x);
    return {select(compare(Direction::kEq, axes.columns(x), k), stretch(packed, x), rest),
            dynamic_update_in_dim(state[1], reflector.tau, axes.column, k), state[2]};
  };
  const Value taus = filled(panel, Shape::array(panel.dtype(), {panel.size(0), 1, count}), 0);
  const Values last =
      for_loop(count, {axes.from_batch_first(panel), axes.from_batch_first(taus), first}, step);
  return {axes.to_batch_first(last[0]), axes.to_batch_first(last[1])};
}

// Multiplies `x` by the product of a panel's reflectors, or by its adjoint. The product is
// I - V T V^H, where T is the inverse of I + diag(tau) strictly_upper(V^H V), times diag(tau).
Value apply_panel(const Reflectors& panel, Value first, Value x, bool is_adjoint,
                  Blocking blocking) {
  const Axes axes;
  const Value depth = axes.rows(panel.packed) - first - axes.columns(panel.packed);
  const Value v = select(compare(Direction::kGt, depth, 0), panel.packed,
                         convert(compare(Direction::kEq, depth, 0), x.dtype()));
  const Value gram = matmul(adjoint(v), v);
  const Value taus = stretch(axes.transposed(panel.taus), gram);
  const Value t = solve_triangular(taus * gram, taus * identity_like(gram),
                                   {.is_lower = false, .has_unit_diagonal = true}, blocking);
  const Value y = matmul(is_adjoint ? adjoint(t) : t, matmul(adjoint(v), x));
  if (!blocking.has_panels) return x - matmul(v, y);
  // The ones stay out of the matmul, which would round all its later terms to their size.
  const int64_t rows = x.size(1);
  const Value by_ones = dynamic_slice_in_dim(pad_in_dim(y, 1, rows, rows), 1,
                                             static_cast<double>(rows) - first, rows);
  return x - by_ones - matmul(zero_unless(compare(Direction::kGt, depth, 0), panel.packed), y);
}

// Zero rows and columns, and zero taus, stand for reflectors that do nothing.
Reflectors factor(Value a, Blocking blocking) {
  const int64_t count = std::min(a.size(1), a.size(2));
  if (count <= blocking.width) return factor_panel(a, scalar(a, DType::kS32, 0), count, blocking);
  const int64_t whole = round_up(count, kBlock);
  const auto step = [&](Value index, const Values& state) -> Values {
    const Value first = index * kBlock;
    const Value x = state[0];
    const Reflectors panel =
        factor_panel(dynamic_slice_in_dim(x, 2, first, kBlock), first, kBlock, blocking);
    const Value rest = select(compare(Direction::kGe, Axes().columns(x), first),
                              apply_panel(panel, first, x, true, blocking), x);
    return {dynamic_update_in_dim(rest, panel.packed, 2, first),
            dynamic_update_in_dim(state[1], panel.taus, 2, first)};
  };
  const Value taus = filled(a, Shape::array(a.dtype(), {a.size(0), 1, whole}), 0);
  const Values last = for_loop(whole / kBlock, {pad_to_at_least(a, whole, whole), taus}, step);
  return {submatrix(last[0], 0, a.size(1), 0, a.size(2)), slice_in_dim(last[1], 2, 0, count)};
}

// The leading columns of the product of all the reflectors.
Value multiply_out(const Reflectors& all, Blocking blocking) {
  const Value start = identity_like(all.packed);
  const int64_t count = all.taus.size(2);
  if (count == 0) return start;
  const int64_t width = std::min(count, kBlock);
  const int64_t whole = round_up(count, width);
  const auto step = [&](Value index, const Values& state) -> Values {
    const Value first = static_cast<double>(whole - width) - index * static_cast<double>(width);
    const Reflectors panel = {dynamic_slice_in_dim(state[1], 2, first, width),
                              dynamic_slice_in_dim(state[2], 2, first, width)};
    return {apply_panel(panel, first, state[0], false, blocking), state[1], state[2]};
  };
  const Value vectors = pad_to_at_least(slice_in_dim(all.packed, 2, 0, count), 0, whole);
  return for_loop(whole / width, {start, vectors, pad_to_at_least(all.taus, 0, whole)}, step)[0];
}

Shape taus_shape(const Shape& a, int64_t count) {
  Dims dims(a.dims.begin(), a.dims.end() - 1);
  dims.back() = count;
  return Shape::array(a.dtype, dims);
}

}  // namespace

Value expand_qr(Instruction& instruction, const Target& target) {
  const Value a = matrix_operand(instruction, 1);
  const Reflectors result = factor(as_matrices(a), Blocking::of(target, a.dtype()));
  return hlo::tuple(a, {from_matrices(result.packed, a->shape),
                        from_matrices(result.taus, taus_shape(a->shape, result.taus.size(2)))});
}

Value expand_householder_product(Instruction& instruction, const Target& target) {
  const Value a = matrix_operand(instruction, 2);
  const Value taus = operand_of(instruction, 1);
  if (taus.rank() == 0 || taus->shape != taus_shape(a->shape, taus.size(-1)) ||
      taus.size(-1) > a.size(-1)) {
    invalid("malformed HLO: the scales of ", describe(instruction), " do not match its vectors");
  }
  const Value packed = as_matrices(a);
  const Value row = as_matrices(reshape(taus, {packed.size(0), 1, taus.size(-1)}));
  return from_matrices(multiply_out({packed, row}, Blocking::of(target, a.dtype())), a->shape);
}

}  // namespace jaxe::passes
