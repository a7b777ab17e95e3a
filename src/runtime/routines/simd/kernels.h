// The inner loops of the routines, with an independent problem in each lane of a vector.
//
// This folder is built once for each instruction set. So its code may use only those parts of the
// standard library that are always inlined: the linker keeps one copy of any other.
#pragma once

#include <cstdint>

namespace jaxe::runtime::routines {

template <typename T>
struct FftStage;

// Row-major Hermitian matrices, of which one triangle is read. A complex number is two `T`s.
template <typename T>
struct Eigenproblems {
  int64_t side = 0;
  bool is_complex = false;
  bool reads_lower = true;
  const T* matrices = nullptr;
  T* values = nullptr;   // ascending
  T* vectors = nullptr;  // as columns; null if they are not wanted

  int64_t scratch_vectors() const { return 4 * side * (side + 3); }
};

// Each function does the lines or matrices from `first` up to `end`, and gives each the same result
// whatever its neighbours are. `scratch` is aligned for vectors.
template <typename T>
struct Kernels {
  int lanes;
  void (*fft)(const FftStage<T>& stage, const T* input, T* output, int64_t first, int64_t end,
              void* scratch);
  void (*eigh)(const Eigenproblems<T>& problems, int64_t first, int64_t end, void* scratch);
};

namespace sse2 {
template <typename T>
Kernels<T> kernels();
}  // namespace sse2

namespace avx2 {
template <typename T>
Kernels<T> kernels();
}  // namespace avx2

}  // namespace jaxe::runtime::routines
