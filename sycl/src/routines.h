// The routines that jaxe can ask for, with their arrays and options. Each function raises an
// exception if its library cannot take the call on the queue's device.
#pragma once

#include "call.h"

namespace jaxe_sycl {

// lhs[b, m, k], rhs[b, k, n] -> [b, m, n]. `transposed` says for each operand whether its last two
// dimensions are stored the other way round.
Plan plan_matmul(sycl::queue& queue, const Call& call);  // oneDNN
Plan plan_gemm(sycl::queue& queue, const Call& call);    // oneMKL

// source, weights -> destination; for the gradient: source, destination -> weights. The options
// `source`, `weights` and `destination` say where each array has oneDNN's dimensions (n, c, ... or
// o, i, ...). The others are `groups`, `strides`, `dilations` (1 for none), `low` and `high`.
Plan plan_convolution(sycl::queue& queue, const Call& call);
Plan plan_deconvolution(sycl::queue& queue, const Call& call);
Plan plan_weights_gradient(sycl::queue& queue, const Call& call);

// x -> y, over the last dimensions, which have the `lengths`. An `inverse` one is scaled. If only x
// is complex, it must have the symmetry of a real array's transform.
Plan plan_fft(sycl::queue& queue, const Call& call);

// These take the arrays and options of jaxlib's LAPACK handlers, so matrices are column-major. But
// the pivots have 64 bits.
Plan plan_geqrf(sycl::queue& queue, const Call& call);
Plan plan_gesvd(sycl::queue& queue, const Call& call);
Plan plan_getrf(sycl::queue& queue, const Call& call);
Plan plan_orgqr(sycl::queue& queue, const Call& call);
Plan plan_potrf(sycl::queue& queue, const Call& call);
Plan plan_syevd(sycl::queue& queue, const Call& call);
Plan plan_trsm(sycl::queue& queue, const Call& call);

// oneDNN's routines keep a stream for each queue, and an engine for each context.
void forget_onednn_stream(const sycl::queue& queue);
void close_onednn();

}  // namespace jaxe_sycl
