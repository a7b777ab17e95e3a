// Matrix products and triangular solves, by oneMKL.

#include <oneapi/mkl/blas.hpp>

#include "routines.h"

namespace jaxe_sycl {
namespace {

namespace mkl = oneapi::mkl;

// Without it, MKL_BLAS_COMPUTE_MODE could round float32 operands.
constexpr auto kFullPrecision = mkl::blas::compute_mode::standard;

struct Product {
  int64_t batch, m, n, k;
  bool lhs_is_transposed = false;
  bool rhs_is_transposed = false;
};

template <typename In, typename Out>
void multiply(sycl::queue& queue, const Product& product, const In* lhs, const In* rhs, Out* out) {
  const auto [batch, m, n, k, lhs_is_transposed, rhs_is_transposed] = product;
  const auto lhs_form = lhs_is_transposed ? mkl::transpose::T : mkl::transpose::N;
  const auto rhs_form = rhs_is_transposed ? mkl::transpose::T : mkl::transpose::N;
  const int64_t lhs_row = lhs_is_transposed ? m : k;
  const int64_t rhs_row = rhs_is_transposed ? k : n;
  if (batch == 1) {
    mkl::blas::row_major::gemm(queue, lhs_form, rhs_form, m, n, k, Out(1), lhs, lhs_row, rhs,
                               rhs_row, Out(0), out, n, kFullPrecision);
  } else {
    mkl::blas::row_major::gemm_batch(queue, lhs_form, rhs_form, m, n, k, Out(1), lhs, lhs_row,
                                     m * k, rhs, rhs_row, k * n, Out(0), out, n, m * n, batch,
                                     kFullPrecision);
  }
}

template <typename In, typename Out>
Plan plan_typed_gemm(const Call& call) {
  const Array& out = call.array(2);
  const Dims& transposed = call.option("transposed");
  const Product product{out.batch(),           out.rows(),
                        out.columns(),         call.array(0).matrix_size() / out.rows(),
                        transposed.at(0) != 0, transposed.at(1) != 0};
  return {[product](sycl::queue& on, const Memory& memory) {
    multiply(on, product, memory.at<In>(0), memory.at<In>(1), memory.at<Out>(2));
  }};
}

mkl::transpose transposition_named(int64_t letter) {
  if (letter == 'N') return mkl::transpose::N;
  return letter == 'T' ? mkl::transpose::T : mkl::transpose::C;
}

}  // namespace

// Narrow floats are taken only with a float32 result, so that the sums are not narrow too.
Plan plan_gemm(sycl::queue& /*queue*/, const Call& call) {
  const Type in = call.array(0).type;
  const Type out = call.array(2).type;
  if (in == Type::kF16 && out == Type::kF32) return plan_typed_gemm<sycl::half, float>(call);
  if (in == Type::kBF16 && out == Type::kF32) {
    return plan_typed_gemm<mkl::bfloat16, float>(call);
  }
  if (in != out) throw std::invalid_argument("oneMKL lacks a product of these types");
  return for_lapack_type(in, [&]<typename T>(T) { return plan_typed_gemm<T, T>(call); });
}

Plan plan_trsm(sycl::queue& /*queue*/, const Call& call) {
  const auto side = call.number("side") == 'L' ? mkl::side::L : mkl::side::R;
  const auto triangle = call.number("uplo") == 'L' ? mkl::uplo::L : mkl::uplo::U;
  const auto diagonal = call.number("diag") == 'U' ? mkl::diag::U : mkl::diag::N;
  const auto form = transposition_named(call.number("trans_x"));
  const int64_t size = call.array(0).rows();
  const Array& b = call.array(2);
  const int64_t batch = b.batch(), m = b.rows(), n = b.columns();
  return for_lapack_type(b.type, [&]<typename T>(T) -> Plan {
    return {[=](sycl::queue& on, const Memory& memory) {
      T* x = in_place<T>(on, memory, 1, 2, batch * m * n);
      if (batch == 1) {
        mkl::blas::column_major::trsm(on, side, triangle, form, diagonal, m, n, T(1),
                                      memory.at<T>(0), size, x, m, kFullPrecision);
      } else {
        mkl::blas::column_major::trsm_batch(on, side, triangle, form, diagonal, m, n, T(1),
                                            memory.at<T>(0), size, size * size, x, m, m * n, batch,
                                            kFullPrecision);
      }
    }};
  });
}

}  // namespace jaxe_sycl
