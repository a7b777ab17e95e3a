// Small matrices that JAX would give to LAPACK become generated code, which stays on the device and
// can share a kernel with its neighbours. On a GPU so do factorisations of any size. It is decided
// here, where every size is known, so that sharded and exported programs get the same values as any
// other.
#include "compiler/passes/linalg/lapack.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// Which of its letters the option has, or zero.
char option(const Instruction& call, std::string_view name, std::string_view letters) {
  const auto found = std::ranges::find_if(letters, [&](char letter) {
    const std::string entry = concat(name, " = ", int{letter}, " : ui8");
    return call.attributes.backend_config.find(entry) != std::string::npos;
  });
  return found == letters.end() ? '\0' : *found;
}

Shape per_matrix(Value matrices, DType dtype, const Dims& own = {}) {
  return Shape::array(dtype, joined({matrices.dims().begin(), matrices.dims().end() - 2}, own));
}

// LAPACK's `info`: the first row, counted from one, whose entry of the column is false; or zero.
Value first_failure(Value is_good, Value matrices) {
  const int64_t none = is_good.size(1);
  const Value row = Axes().first_row_where(hlo::elementwise(Opcode::kNot, {is_good}));
  const Value info = zero_unless(compare(Direction::kLt, row, static_cast<double>(none)), row + 1);
  return from_matrices(info, per_matrix(matrices, DType::kS32));
}

Value cholesky(Instruction& call, const Target& target) {
  const Value given = operand_of(call, 0);
  const char triangle = option(call, "uplo", "LU");
  if (!triangle || given.size(-1) != given.size(-2)) return {};
  const Axes axes;
  const auto as_lower = [&](Value x) { return triangle == 'L' ? x : axes.transposed(x); };
  const Value a = as_lower(as_matrices(given));
  const Value factor = cholesky_factor(a, Blocking::of(target, a.dtype()));
  const Value both = select(compare(Direction::kGe, axes.rows(a), axes.columns(a)), factor, a);
  const Value is_positive = compare(Direction::kGt, real_part(axes.diagonal(factor)), 0);
  return hlo::tuple(
      given, {from_matrices(as_lower(both), given->shape), first_failure(is_positive, given)});
}

Value lu(Instruction& call, const Target& target) {
  const Value given = operand_of(call, 0);
  const auto [factors, pivots] =
      lu_factors(as_matrices(given), Blocking::of(target, given.dtype()));
  const int64_t count = pivots.size(2);
  const Value diagonal = Axes().diagonal(submatrix(factors, 0, count, 0, count));
  return hlo::tuple(given, {from_matrices(factors, given->shape),
                            from_matrices(pivots + 1, per_matrix(given, DType::kS32, {count})),
                            first_failure(compare(Direction::kNe, diagonal, 0), given)});
}

Value eigh(Instruction& call, const Target& /*target*/) {
  const std::optional<char> triangle = triangle_of_batched_eigh(call, kLargestSmallSide);
  if (!triangle) return {};
  const Value given = operand_of(call, 0);
  const Shape info = per_matrix(given, DType::kS32);
  const Values parts = diagonalize_hermitian(given, triangle == 'L', true);
  return hlo::tuple(given, {parts[0], parts[1], filled(given, info, 0)});
}

Value triangular_solve(Instruction& call, const Target& target) {
  const char side = option(call, "side", "LR");
  const char triangle = option(call, "uplo", "LU");
  const char diagonal = option(call, "diag", "UN");
  const char form = option(call, "trans_x", "NTC");
  if (!side || !triangle || !diagonal || !form) return {};
  using enum hlo::Transposition;
  const hlo::Transposition transposed = form == 'T' ? kTranspose : kAdjoint;
  const Value solve = build(&call, Opcode::kTriangularSolve, operands_of(call),
                            {.triangular = {side == 'L', triangle == 'L', diagonal == 'U',
                                            form == 'N' ? kNone : transposed}});
  return expand_triangular_solve(*solve.get(), target);
}

struct Routine {
  std::string_view name;
  size_t operand_count;
  Expander expand;
};

constexpr Routine kRoutines[] = {
    {"geqrf", 1, expand_qr},
    {"getrf", 1, lu},
    {"heevd", 1, eigh},
    {"orgqr", 2, expand_householder_product},
    {"potrf", 1, cholesky},
    {"syevd", 1, eigh},
    {"trsm", 2, triangular_solve},
    {"ungqr", 2, expand_householder_product},
};

// Only then does LAPACK see the matrices that the shapes describe.
bool has_layouts_of_lapack(const Instruction& call) {
  const int64_t rank = call.operand(0)->shape.rank();
  Dims column_major = iota_dims(rank);
  std::ranges::reverse(column_major);
  std::swap(column_major[0], column_major[1]);
  const auto fits = [&](const Shape& shape) {
    return !is_empty_array(shape) &&
           shape.minor_to_major == (shape.rank() == rank ? column_major : Dims());
  };
  const hlo::CustomCall& options = call.attributes.custom_call;
  return options.constrains_layout && std::ranges::all_of(options.operand_layouts, fits) &&
         std::ranges::all_of(call.shape.leaves(), fits);
}

}  // namespace

std::optional<char> triangle_of_batched_eigh(const Instruction& call, int64_t largest_side) {
  const std::string_view routine = lapack_routine(call);
  if ((routine != "syevd" && routine != "heevd") || call.operands().size() != 1) return {};
  const Value given = operand_of(call, 0);
  const int64_t side = given.size(-1);
  const Shape info = per_matrix(given, DType::kS32);
  const Shape values = per_matrix(given, component_type(given.dtype()), {side});
  const char triangle = option(call, "uplo", "LU");
  if (!triangle || given.size(-2) != side || side > largest_side || product(info.dims) == 1 ||
      call.has_side_effect() || !has_layouts_of_lapack(call) ||
      call.shape != Shape::tuple({given->shape, values, info})) {
    return {};
  }
  return triangle;
}

Value expand_lapack_call(Instruction& call, const Target& target) {
  const Routine* routine = std::ranges::find(kRoutines, lapack_routine(call), &Routine::name);
  if (routine == std::end(kRoutines) || call.operands().size() != routine->operand_count) return {};
  const Value matrices = operand_of(call, 0);
  // The host is faster than emulated float64.
  const bool takes_any_size =
      is_gpu(target) && (target.has_fp64 || component_type(matrices.dtype()) != DType::kF64);
  if (!takes_any_size && std::max(matrices.size(-1), matrices.size(-2)) > kLargestSmallSide)
    return {};
  if (call.has_side_effect() || !has_layouts_of_lapack(call)) return {};
  const Value result = routine->expand(call, target);
  return result && result->shape == call.shape ? result : Value();
}

}  // namespace jaxe::passes
