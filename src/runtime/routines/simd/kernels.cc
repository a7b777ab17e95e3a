#include "runtime/routines/simd/kernels.h"

#include "runtime/routines/simd/eigh.h"
#include "runtime/routines/simd/fft.h"

namespace jaxe::runtime::routines::JAXE_SIMD {

template <typename T>
Kernels<T> kernels() {
  return {kLanes<T>, fft<T>, eigh<T>};
}

template Kernels<float> kernels();
template Kernels<double> kernels();

}  // namespace jaxe::runtime::routines::JAXE_SIMD
