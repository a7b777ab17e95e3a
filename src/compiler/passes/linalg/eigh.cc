// The cyclic Jacobi method, in the order of Brent and Luk: each step rotates the first half of the
// indices against the second, and then moves them on like players in a round-robin tournament.
// After a whole sweep each is back in its place.
#include <cmath>

#include "base/error.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// Convergence is quadratic, and takes about ten sweeps at the sizes that this method suits.
constexpr int kMaxSweeps = 30;

double epsilon_of(DType dtype) {
  return std::ldexp(1.0, -info(component_type(dtype)).mantissa_bits);
}

// A power of two for each matrix, which keeps the differences of its entries from overflowing, and
// their rounding errors from being flushed. It is one unless they are near an end of the range.
Value scale_into_range(Value largest) {
  constexpr double kFar = 0x1p60;
  const auto number = [&](double value) { return scalar(largest, largest.dtype(), value); };
  return select(compare(Direction::kLt, largest, 1 / kFar), number(kFar),
                select(compare(Direction::kGt, largest, kFar), number(0.25), number(1)));
}

// One entry for each pair, as columns.
struct Rotations {
  Value cosines;
  Value sines;
};

Rotations rotations_for(Value a, const Axes& axes) {
  const int64_t half = a.size(axes.row) / 2;
  const auto diagonal_from = [&](int64_t row, int64_t column) {
    return axes.diagonal(slice_in_dim(slice_in_dim(a, axes.row, row, row + half), axes.column,
                                      column, column + half));
  };
  const Value top = real_part(diagonal_from(0, 0));
  const Value bottom = real_part(diagonal_from(half, half));
  const Value coupling = diagonal_from(0, half);
  const Value size = magnitude(coupling);
  const Value ratio = (bottom - top) / size * 0.5;
  const Value slope = 1 / (magnitude(ratio) + hlo::elementwise(Opcode::kSqrt, {1 + ratio * ratio}));
  // Between equal eigenvalues, rounding errors alone would cause large rotations for ever.
  const Value floor = hlo::elementwise(Opcode::kMinimum, {magnitude(top), magnitude(bottom)}) *
                      (epsilon_of(a.dtype()) / 2);
  const Value is_needed = compare(Direction::kGt, size, floor);
  const Value tangent =
      zero_unless(is_needed, select(compare(Direction::kLt, ratio, 0), -slope, slope));
  const Value cosine = 1 / hlo::elementwise(Opcode::kSqrt, {1 + tangent * tangent});
  const Value phase = zero_unless(is_needed, scale(coupling, Opcode::kDivide, size));
  return {cosine, scale(phase, Opcode::kMultiply, tangent * cosine)};
}

// `rotations` lie along `dim`.
Value rotate_and_move_on(Value x, int64_t dim, const Rotations& rotations) {
  const int64_t half = x.size(dim) / 2;
  const Value p = slice_in_dim(x, dim, 0, half);
  const Value q = slice_in_dim(x, dim, half, 2 * half);
  const Value sines = stretch(rotations.sines, p);
  const Value top = scale(p, Opcode::kMultiply, rotations.cosines) - sines * q;
  const Value bottom = conjugate(sines) * p + scale(q, Opcode::kMultiply, rotations.cosines);
  if (half == 1) return hlo::concatenate({top, bottom}, dim);
  return hlo::concatenate({slice_in_dim(top, dim, 0, 1), slice_in_dim(bottom, dim, 0, 1),
                           slice_in_dim(top, dim, 1, half - 1), slice_in_dim(bottom, dim, 1, half),
                           slice_in_dim(top, dim, half - 1, half)},
                          dim);
}

// Takes and returns the matrix and the eigenvectors so far.
Values sweep(const Values& initial, const Axes& axes) {
  return for_loop(initial[0].size(axes.row) - 1, initial,
                  [&](Value, const Values& state) -> Values {
                    const Rotations of_rows = rotations_for(state[0], axes);
                    const Rotations of_columns = {axes.transposed(of_rows.cosines),
                                                  axes.transposed(conjugate(of_rows.sines))};
                    return {rotate_and_move_on(rotate_and_move_on(state[0], axes.row, of_rows),
                                               axes.column, of_columns),
                            rotate_and_move_on(state[1], axes.column, of_columns)};
                  });
}

Value is_unfinished(Value a, const Axes& axes) {
  const Value sizes = magnitude(a);
  const Value off_diagonal =
      zero_unless(compare(Direction::kNe, axes.rows(a), axes.columns(a)), sizes);
  const Dims matrix = {axes.row, axes.column};
  const Value is_coupled = compare(Direction::kGt, largest_along(off_diagonal, matrix),
                                   largest_along(sizes, matrix) * epsilon_of(a.dtype()));
  return reduce(is_coupled, Opcode::kOr, scalar(a, DType::kPred, 0), {0, 1, 2});
}

// The eigenvectors as columns, and the eigenvalues as a row.
std::pair<Value, Value> diagonalize(Value a) {
  const int64_t size = a.size(1);
  const Axes axes = Axes::best_for(a);
  // An added index is coupled to no other, and so is never rotated.
  const Value even = pad_in_dim(pad_in_dim(a, 1, 0, size % 2), 2, 0, size % 2);
  const Values last = hlo::while_loop(
      {axes.from_batch_first(even), axes.from_batch_first(identity_like(even)),
       scalar(a, DType::kS32, 0)},
      [&](const Values& state) {
        return is_unfinished(state[0], axes) & compare(Direction::kLt, state[2], kMaxSweeps);
      },
      [&](const Values& state) -> Values {
        const Values next = sweep({state[0], state[1]}, axes);
        // Rotations leave alone what rounding has put between the triangles, which would never pass
        // the test.
        const Value hermitian = next[0] + (conjugate(axes.transposed(next[0])) - next[0]) * 0.5;
        return {hermitian, next[1], state[2] + 1};
      });
  const Value values = axes.to_batch_first(axes.transposed(real_part(axes.diagonal(last[0]))));
  return {submatrix(axes.to_batch_first(last[1]), 0, size, 0, size),
          slice_in_dim(values, 2, 0, size)};
}

std::pair<Value, Value> sort_by_value(Value vectors, Value values) {
  const Shape key = Shape::array(values.dtype());
  const Shape element = Shape::array(vectors.dtype());
  Computation* is_less = make_computation(
      values, "is_less", {key, key, element, element},
      [](const Values& given) { return compare(Direction::kLt, given[0], given[1]); });
  const Values sorted = leaves(build(values, Opcode::kSort, {stretch(values, vectors), vectors},
                                     {.dimensions = {2}, .is_stable = true}, {}, {is_less}));
  return {sorted[1], slice_in_dim(sorted[0], 1, 0, 1)};
}

}  // namespace

Values diagonalize_hermitian(Value given, bool reads_lower, bool sorts) {
  const Axes axes;
  const Value stored = as_matrices(given);
  const Value is_stored = compare(reads_lower ? Direction::kGe : Direction::kLe, axes.rows(stored),
                                  axes.columns(stored));
  Value a = select(is_stored, stored, adjoint(stored));
  if (is_complex(a.dtype())) {
    a = select(compare(Direction::kEq, axes.rows(a), axes.columns(a)),
               convert(real_part(a), a.dtype()), a);
  }
  const Value largest = largest_along(magnitude(a), {1, 2});
  const Value is_finite = hlo::elementwise(Opcode::kIsFinite, {largest});
  const Value factor = scale_into_range(largest);
  auto [vectors, values] = diagonalize(zero_unless(is_finite, scale(a, Opcode::kMultiply, factor)));
  values = scale(values, Opcode::kDivide, factor);
  if (sorts) std::tie(vectors, values) = sort_by_value(vectors, values);
  const Shape values_shape =
      Shape::array(component_type(given.dtype()), {given.dims().begin(), given.dims().end() - 1});
  return {from_matrices(nan_unless(is_finite, vectors), given->shape),
          from_matrices(nan_unless(is_finite, values), values_shape)};
}

// The configuration starts with two flags, as in "1,1": whether to read the lower triangle, and
// whether to sort.
Value expand_eigh(Instruction& instruction, const Target& /*target*/) {
  const Value given = matrix_operand(instruction, 1);
  const std::string& flags = instruction.attributes.backend_config;
  if (given.size(-1) != given.size(-2) || flags.size() < 3) {
    invalid("malformed HLO: ", describe(instruction), " needs square matrices and two flags");
  }
  return hlo::tuple(given, diagonalize_hermitian(given, flags[0] == '1', flags[2] == '1'));
}

}  // namespace jaxe::passes
