// Batches of matrices as arrays of rank three, for writing linear algebra as HLO.
//
// The batch is normally the first dimension. Step-by-step algorithms on many small matrices put it
// last instead, so that each vector instruction serves several matrices.
#pragma once

#include "base/target.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {

// Beyond this LAPACK is faster on a CPU.
constexpr int64_t kLargestSmallSide = 16;

// How a blocked algorithm goes about it.
struct Blocking {
  static Blocking of(const Target& target, DType dtype);

  int64_t width = 32;       // the rows or columns that it takes at a time
  bool has_panels = false;  // as kernels: see hlo/panels.h
};

struct Axes {
  int64_t batch = 0;
  int64_t row = 1;
  int64_t column = 2;

  // The better order for elementwise work on these matrices, whose batch is first.
  static Axes best_for(Value matrices);
  Value from_batch_first(Value x) const;
  Value to_batch_first(Value x) const;

  Value rows(Value like) const { return iota(like, DType::kS32, like.dims(), row); }
  Value columns(Value like) const { return iota(like, DType::kS32, like.dims(), column); }
  Value row_at(Value x, Value index) const { return dynamic_slice_in_dim(x, row, index, 1); }
  Value column_at(Value x, Value index) const { return dynamic_slice_in_dim(x, column, index, 1); }
  Value transposed(Value x) const;
  // As a column.
  Value diagonal(Value x) const;
  // For each column, or the number of rows if there is none.
  Value first_row_where(Value holds) const;
};

// Repeats the dimensions of size one to the sizes that `like` has.
Value stretch(Value x, Value like);
// Reductions that keep their dimensions, with size one.
Value sum_along(Value x, int64_t dim);
Value largest_along(Value magnitudes, const Dims& dims);

Value real_part(Value x);
Value magnitude(Value x);
// Multiplies or divides by real numbers, which are stretched, without complex arithmetic.
Value scale(Value x, Opcode op, Value reals);
Value zero_unless(Value keep, Value x);
Value nan_unless(Value keep, Value x);

// The rest have the batch first.

// Of a custom call to jaxlib's LAPACK: the name without the letter for the type. Otherwise empty.
std::string_view lapack_routine(const Instruction& call);
// The first operand of a custom call that must have `operand_count`, checked to hold matrices.
Value matrix_operand(const Instruction& call, size_t operand_count);
// Any number of leading dimensions become the batch, and narrow floats become f32.
Value as_matrices(Value x);
Value from_matrices(Value x, const Shape& shape);
Value submatrix(Value x, int64_t first_row, int64_t row_limit, int64_t first_column,
                int64_t column_limit);
Value adjoint(Value x);
Value matmul(Value a, Value b);
Value identity_like(Value like);
// With ones on the new part of the diagonal.
Value pad_to_whole_blocks(Value square, Blocking blocking);
// With zeros.
Value pad_to_at_least(Value x, int64_t rows, int64_t columns);
// `others`, with the panel in the place of the one with this number.
Value with_panel(Value others, Value panel, Value number);

// Where to cut a problem of `size`, part of one of `whole_size`, in two; or zero if it is better
// left to a loop. Cutting saves arithmetic on zeros, and costs kernels.
int64_t cut_point(int64_t size, int64_t whole_size, Blocking blocking);

struct Triangle {
  bool is_lower = true;
  bool has_unit_diagonal = false;
  bool is_transposed = false;
};

// The x for which a x = b, or transposed(a) x = b. Reads nothing of `a` outside its triangle.
Value solve_triangular(Value a, Value b, Triangle triangle, Blocking blocking);

// Reads the lower triangle. The diagonal is not positive from the row on where that fails.
Value cholesky_factor(Value a, Blocking blocking);

struct LuFactors {
  Value packed;
  Value pivots;  // as a row: where each step took its row from
};

// With partial pivoting.
LuFactors lu_factors(Value a, Blocking blocking);

// The eigenvectors and eigenvalues, for any leading dimensions. As in LAPACK, the imaginary parts
// of the diagonal are ignored. A matrix that is not finite gives NaN throughout.
Values diagonalize_hermitian(Value given, bool reads_lower, bool sorts);

}  // namespace jaxe::passes
