// Factorisations, by oneMKL.

#include <oneapi/mkl/lapack.hpp>

#include "queues.h"
#include "routines.h"

namespace jaxe_sycl {
namespace {

namespace mkl = oneapi::mkl;
namespace lapack = mkl::lapack;

// oneMKL reports by exceptions what LAPACK reports in `info`, which has a number for each matrix.
class Infos {
 public:
  Infos(sycl::queue& queue, int64_t batch) : queue_(queue), infos_(batch) {}

  // Runs `work` to its end. It is about the matrices from `first` on.
  void watch(int64_t first, const std::function<void()>& work) {
    try {
      work();
      finish(queue_);
    } catch (const lapack::batch_error& error) {
      if (error.ids().empty()) throw;
      for (size_t i = 0; i < error.ids().size(); ++i) {
        watch(first + error.ids()[i], [&] { std::rethrow_exception(error.exceptions().at(i)); });
      }
    } catch (const lapack::computation_error& error) {
      infos_.at(first) = static_cast<int32_t>(error.info());
      queue_.wait();
    }
  }

  void store(int32_t* infos) {
    queue_.memcpy(infos, infos_.data(), infos_.size() * sizeof(int32_t)).wait();
  }

 private:
  sycl::queue& queue_;
  std::vector<int32_t> infos_;
};

// `run` takes the queue, the memory, and the scratchpad of `count` elements.
template <typename T, typename Run>
Plan with_scratchpad(int64_t count, Run run) {
  return {[run](sycl::queue& queue, const Memory& memory) {
            run(queue, memory, reinterpret_cast<T*>(memory.workspace));
          },
          std::max<int64_t>(count, 1) * int64_t{sizeof(T)}};
}

// For the routines that iterate until they converge.
Plan without_trial_run(Plan plan) {
  plan.allows_trial_run = false;
  return plan;
}

mkl::uplo triangle_of(const Call& call) {
  return call.number("uplo") == 'L' ? mkl::uplo::L : mkl::uplo::U;
}

mkl::jobsvd svd_job_named(int64_t letter) {
  if (letter == 'N') return mkl::jobsvd::N;
  if (letter == 'S') return mkl::jobsvd::S;
  if (letter == 'A') return mkl::jobsvd::A;
  throw std::invalid_argument("the vectors cannot overwrite the matrix");
}

// LAPACK gives these routines other names for complex numbers.
#define JAXE_BY_DOMAIN(name, real, complex)                      \
  template <typename T, typename... Arguments>                   \
  void name(Arguments&&... arguments) {                          \
    if constexpr (kIsComplex<T>) {                               \
      lapack::complex(arguments...);                             \
    } else {                                                     \
      lapack::real(arguments...);                                \
    }                                                            \
  }                                                              \
  template <typename T, typename... Arguments>                   \
  int64_t name##_scratch(Arguments&&... arguments) {             \
    if constexpr (kIsComplex<T>) {                               \
      return lapack::complex##_scratchpad_size<T>(arguments...); \
    } else {                                                     \
      return lapack::real##_scratchpad_size<T>(arguments...);    \
    }                                                            \
  }
JAXE_BY_DOMAIN(form_q, orgqr, ungqr)
JAXE_BY_DOMAIN(form_qs, orgqr_batch, ungqr_batch)
JAXE_BY_DOMAIN(diagonalize, syevd, heevd)
#undef JAXE_BY_DOMAIN

}  // namespace

// a -> factor, info
Plan plan_potrf(sycl::queue& queue, const Call& call) {
  const mkl::uplo triangle = triangle_of(call);
  const int64_t batch = call.array(0).batch(), n = call.array(0).rows();
  return for_lapack_type(call.array(0).type, [&]<typename T>(T) {
    const int64_t count =
        batch == 1 ? lapack::potrf_scratchpad_size<T>(queue, triangle, n, n)
                   : lapack::potrf_batch_scratchpad_size<T>(queue, triangle, n, n, n * n, batch);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 1, batch * n * n);
      Infos infos(on, batch);
      infos.watch(0, [&] {
        batch == 1 ? lapack::potrf(on, triangle, n, a, n, scratch, count)
                   : lapack::potrf_batch(on, triangle, n, a, n, n * n, batch, scratch, count);
      });
      infos.store(memory.at<int32_t>(2));
    });
  });
}

// a -> factors, pivots, info
Plan plan_getrf(sycl::queue& queue, const Call& call) {
  const Array& array = call.array(0);
  const int64_t batch = array.batch(), m = array.rows(), n = array.columns(), k = std::min(m, n);
  return for_lapack_type(array.type, [&]<typename T>(T) {
    const int64_t count =
        batch == 1 ? lapack::getrf_scratchpad_size<T>(queue, m, n, m)
                   : lapack::getrf_batch_scratchpad_size<T>(queue, m, n, m, m * n, k, batch);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 1, batch * m * n);
      auto* pivots = memory.at<int64_t>(2);
      Infos infos(on, batch);
      infos.watch(0, [&] {
        batch == 1 ? lapack::getrf(on, m, n, a, m, pivots, scratch, count)
                   : lapack::getrf_batch(on, m, n, a, m, m * n, pivots, k, batch, scratch, count);
      });
      infos.store(memory.at<int32_t>(3));
    });
  });
}

// a -> reflectors, their factors
Plan plan_geqrf(sycl::queue& queue, const Call& call) {
  const Array& array = call.array(0);
  const int64_t batch = array.batch(), m = array.rows(), n = array.columns(), k = std::min(m, n);
  return for_lapack_type(array.type, [&]<typename T>(T) {
    const int64_t count =
        batch == 1 ? lapack::geqrf_scratchpad_size<T>(queue, m, n, m)
                   : lapack::geqrf_batch_scratchpad_size<T>(queue, m, n, m, m * n, k, batch);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 1, batch * m * n);
      T* taus = memory.at<T>(2);
      batch == 1 ? lapack::geqrf(on, m, n, a, m, taus, scratch, count)
                 : lapack::geqrf_batch(on, m, n, a, m, m * n, taus, k, batch, scratch, count);
    });
  });
}

// reflectors, their factors -> q
Plan plan_orgqr(sycl::queue& queue, const Call& call) {
  const Array& array = call.array(0);
  const int64_t batch = array.batch(), m = array.rows(), n = array.columns();
  const int64_t k = product(call.array(1).dims) / batch;
  return for_lapack_type(array.type, [&]<typename T>(T) {
    const int64_t count = batch == 1 ? form_q_scratch<T>(queue, m, n, k, m)
                                     : form_qs_scratch<T>(queue, m, n, k, m, m * n, k, batch);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 2, batch * m * n);
      const T* taus = memory.at<T>(1);
      batch == 1 ? form_q<T>(on, m, n, k, a, m, taus, scratch, count)
                 : form_qs<T>(on, m, n, k, a, m, m * n, taus, k, batch, scratch, count);
    });
  });
}

// a -> vectors, values, info
Plan plan_syevd(sycl::queue& queue, const Call& call) {
  const mkl::job job = call.number("mode") == 'V' ? mkl::job::V : mkl::job::N;
  const mkl::uplo triangle = triangle_of(call);
  const int64_t batch = call.array(0).batch(), n = call.array(0).rows();
  return without_trial_run(for_lapack_type(call.array(0).type, [&]<typename T>(T) {
    const int64_t count = diagonalize_scratch<T>(queue, job, triangle, n, n);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 1, batch * n * n);
      Infos infos(on, batch);
      for (int64_t i = 0; i < batch; ++i) {
        infos.watch(i, [&] {
          diagonalize<T>(on, job, triangle, n, a + i * n * n, n, memory.at<Real<T>>(2) + i * n,
                         scratch, count);
        });
      }
      infos.store(memory.at<int32_t>(3));
    });
  }));
}

// a -> what is left of it, values, u, vt, info
Plan plan_gesvd(sycl::queue& queue, const Call& call) {
  const mkl::jobsvd job = svd_job_named(call.number("mode"));
  const Array& array = call.array(0);
  const int64_t batch = array.batch(), m = array.rows(), n = array.columns(), k = std::min(m, n);
  const int64_t u_size = call.array(3).matrix_size(), vt_rows = call.array(4).rows();
  return without_trial_run(for_lapack_type(array.type, [&]<typename T>(T) {
    const int64_t count = lapack::gesvd_scratchpad_size<T>(queue, job, job, m, n, m, m, vt_rows);
    return with_scratchpad<T>(count, [=](sycl::queue& on, const Memory& memory, T* scratch) {
      T* a = in_place<T>(on, memory, 0, 1, batch * m * n);
      Infos infos(on, batch);
      for (int64_t i = 0; i < batch; ++i) {
        infos.watch(i, [&] {
          lapack::gesvd(on, job, job, m, n, a + i * m * n, m, memory.at<Real<T>>(2) + i * k,
                        memory.at<T>(3) + i * u_size, m, memory.at<T>(4) + i * vt_rows * n, vt_rows,
                        scratch, count);
        });
      }
      infos.store(memory.at<int32_t>(5));
    });
  }));
}

}  // namespace jaxe_sycl
