// The constants of an FFT of many lines, each short enough for the cache.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/fft_type.h"

namespace jaxe::runtime::routines {

// Of a butterfly with an odd radix. Their sums fill the registers.
constexpr int kOutputsTogether = 3;

template <typename T>
struct FftTables;

// Since 2 j k = j^2 + k^2 - (k - j)^2, a transform is a convolution between two multiplications by
// a chirp. The convolution can have any length that is long enough.
template <typename T>
struct Chirp {
  std::vector<std::complex<T>> line;
  std::vector<std::complex<T>> spectrum;  // of its conjugate, divided by the convolution's length
};

// Joins `radix` transforms of length `span` into one.
template <typename T>
struct FftPass {
  int64_t radix = 0;
  int64_t span = 0;
  std::vector<std::complex<T>> twiddles;  // [butterfly, input - 1]
  std::vector<T> roots;  // of an odd radix: [group of outputs, input - 1, output, part]
  // In place of those, for a large one.
  Chirp<T> chirp;
  std::unique_ptr<FftTables<T>> convolution;
};

template <typename T>
struct FftTables {
  int64_t length = 0;
  std::vector<FftPass<T>> passes;
  std::vector<int32_t> slots;  // where the first pass wants each input
  int64_t scratch_points = 0;
};

// All powers of one root of unity, as products.
struct Turns {
  static constexpr uint64_t kFine = 1024;

  std::vector<std::complex<double>> coarse;
  std::vector<std::complex<double>> fine;
};

// The real numbers in a point.
inline int input_width(FftType type) { return type == FftType::kRealForward ? 1 : 2; }
inline int output_width(FftType type) { return type == FftType::kRealInverse ? 1 : 2; }

// The lines of the input or of the output. Strides count points.
struct FftSide {
  int width = 2;
  int64_t points = 0;
  int64_t point_stride = 0;
  int64_t outer_stride = 0;
  int64_t middle_stride = 0;
};

// Transforms [outer, length, middle, inner] into [outer, middle, frequency, inner]. If there is a
// middle, each result is turned as the first step of a transform of `length * middle` points needs.
template <typename T>
struct FftStage {
  FftType type = FftType::kForward;
  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
  FftTables<T> tables;
  FftSide input;
  FftSide output;
  std::vector<int32_t> places;  // in the scratch memory, of each real number of a line
  T factor = 1;
  Turns turns;

  int64_t scratch_vectors() const { return 2 * (2 * tables.length + tables.scratch_points); }
};

template <typename T>
FftStage<T> make_fft_stage(FftType type, int64_t outer, int64_t length, int64_t middle,
                           int64_t inner);

}  // namespace jaxe::runtime::routines
