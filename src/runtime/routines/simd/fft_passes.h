// Cooley and Tukey's decimation in time, in place, on a vector of independent transforms.
//
// The transform of real numbers has a second half that mirrors its first, and so has each of the
// shorter ones that it is made of. Then a pass does only half of its butterflies.
#pragma once

#include <numbers>

#include "runtime/routines/fft_stage.h"
#include "runtime/routines/simd/vectors.h"

namespace jaxe::runtime::routines::JAXE_SIMD {

template <typename T>
using Point = Complex<Vector<T>>;

// The input is at the tables' `slots`. If it is real, its imaginary parts are not read, and only
// the first half of the result is written.
template <typename T, bool kIsReal>
void run_passes(const FftTables<T>& tables, Point<T>* points, Point<T>* scratch);

// The points of one butterfly, which lie `span` apart. Those of the first need no turning.
template <typename T, bool kIsReal, bool kIsFirst>
struct Butterfly {
  using Input = std::conditional_t<kIsReal && kIsFirst, Vector<T>, Point<T>>;

  Point<T>* points;
  Point<T>* mirror;  // of the last output
  int64_t span;
  int64_t radix;
  const std::complex<T>* twiddles;

  Input input(int64_t j) const {
    const Point<T>& point = points[j * span];
    if constexpr (kIsFirst) {
      return make<Input>(point.re, point.im);
    } else {
      return j == 0 ? point : point * twiddles[j - 1];
    }
  }
  Point<T> complex_input(int64_t j) const {
    const Input x = input(j);
    return {real(x), imag(x)};
  }
  void output(int64_t k, Point<T> y) const {
    if (kIsReal && 2 * k >= radix) {
      mirror[(radix - 1 - k) * span] = conj(y);
    } else {
      points[k * span] = y;
    }
  }
};

template <typename T, int kRadix>
void transform_power_of_two(Point<T> (&x)[kRadix]) {
  if constexpr (kRadix > 1) {
    constexpr int kHalf = kRadix / 2;
    Point<T> even[kHalf];
    Point<T> odd[kHalf];
    for (int j = 0; j < kHalf; ++j) {
      even[j] = x[2 * j];
      odd[j] = x[2 * j + 1];
    }
    transform_power_of_two<T>(even);
    transform_power_of_two<T>(odd);
    for (int k = 0; k < kHalf; ++k) {
      const int eighths = 8 * k / kRadix;
      Point<T> y = odd[k];
      if (eighths % 2 == 1) y = Point<T>{y.re + y.im, y.im - y.re} * (std::numbers::sqrt2_v<T> / 2);
      if (eighths >= 2) y = {y.im, -y.re};
      x[k] = even[k] + y;
      x[k + kHalf] = even[k] - y;
    }
  }
}

// Inputs j and n - j meet conjugate roots, and so do outputs k and n - k. That leaves a quarter of
// the products. `pairs` has room for the radix.
template <typename T, int kTogether, typename Points>
void transform_odd(const Points& butterfly, const T* roots, typename Points::Input* pairs) {
  using Input = typename Points::Input;
  const int64_t half = butterfly.radix / 2;
  const Input first = butterfly.input(0);
  Input total = first;
  for (int64_t j = 0; j < half; ++j) {
    const Input a = butterfly.input(j + 1);
    const Input b = butterfly.input(butterfly.radix - 1 - j);
    pairs[2 * j] = a + b;
    pairs[2 * j + 1] = a - b;
    total = total + pairs[2 * j];
  }
  butterfly.output(0, {real(total), imag(total)});
  for (int64_t k = 1; k <= half; k += kTogether) {
    Input even[kTogether];
    Input odd[kTogether];
    for (int i = 0; i < kTogether; ++i) {
      even[i] = first + pairs[0] * roots[2 * i];
      odd[i] = pairs[1] * roots[2 * i + 1];
    }
    roots += 2 * kOutputsTogether;
    for (int64_t j = 1; j < half; ++j, roots += 2 * kOutputsTogether) {
      for (int i = 0; i < kTogether; ++i) {
        even[i] = even[i] + pairs[2 * j] * roots[2 * i];
        odd[i] = odd[i] + pairs[2 * j + 1] * roots[2 * i + 1];
      }
    }
    for (int i = 0; i < kTogether; ++i) {
      if (k + i > half) continue;
      butterfly.output(butterfly.radix - k - i,
                       {real(even[i]) + imag(odd[i]), imag(even[i]) - real(odd[i])});
      butterfly.output(k + i, {real(even[i]) - imag(odd[i]), imag(even[i]) + real(odd[i])});
    }
  }
}

// Bluestein's method. The second transform takes its input backwards, which makes it the inverse.
template <typename T, typename Points>
[[gnu::noinline]] void transform_by_convolution(const Points& butterfly, const FftPass<T>& pass,
                                                Point<T>* scratch) {
  const FftTables<T>& tables = *pass.convolution;
  const int64_t size = tables.length;
  Point<T>* product = scratch + size;
  for (int64_t j = 0; j < size; ++j) {
    scratch[tables.slots[j]] =
        j < pass.radix ? butterfly.complex_input(j) * pass.chirp.line[j] : Point<T>{};
  }
  run_passes<T, false>(tables, scratch, product + size);
  for (int64_t k = 0; k < size; ++k)
    product[tables.slots[k == 0 ? 0 : size - k]] = scratch[k] * pass.chirp.spectrum[k];
  run_passes<T, false>(tables, product, product + size);
  for (int64_t k = 0; k < pass.radix; ++k) butterfly.output(k, product[k] * pass.chirp.line[k]);
}

// A radix of zero is any other prime.
template <typename T, int kRadix, typename Points>
void transform(const Points& butterfly, const FftPass<T>& pass, Point<T>* scratch) {
  using Input = typename Points::Input;
  if constexpr (kRadix == 0) {
    if (pass.convolution) return transform_by_convolution(butterfly, pass, scratch);
    transform_odd<T, kOutputsTogether>(butterfly, pass.roots.data(),
                                       reinterpret_cast<Input*>(scratch));
  } else if constexpr (kRadix % 2 == 1) {
    Input pairs[kRadix];
    transform_odd<T, kRadix / 2>(butterfly, pass.roots.data(), pairs);
  } else {
    Point<T> x[kRadix];
    for (int j = 0; j < kRadix; ++j) x[j] = butterfly.complex_input(j);
    transform_power_of_two<T>(x);
    for (int k = 0; k < kRadix; ++k) butterfly.output(k, x[k]);
  }
}

template <typename T, bool kIsReal, int kRadix>
[[gnu::flatten]] void run_pass(const FftPass<T>& pass, Point<T>* points, int64_t count,
                               Point<T>* scratch) {
  const int64_t radix = kRadix > 0 ? kRadix : pass.radix;
  const int64_t span = pass.span;
  const int64_t butterflies = kIsReal ? span / 2 + 1 : span;
  for (Point<T>* group = points; group < points + count; group += radix * span) {
    transform<T, kRadix>(Butterfly<T, kIsReal, true>{group, group + span, span, radix, nullptr},
                         pass, scratch);
    for (int64_t k = 1; k < butterflies; ++k) {
      transform<T, kRadix>(Butterfly<T, kIsReal, false>{group + k, group + span - k, span, radix,
                                                        pass.twiddles.data() + k * (radix - 1)},
                           pass, scratch);
    }
  }
}

template <typename T, bool kIsReal>
auto function_for(const FftPass<T>& pass) {
  constexpr decltype(&run_pass<T, kIsReal, 0>) kByRadix[] = {nullptr,
                                                             nullptr,
                                                             run_pass<T, kIsReal, 2>,
                                                             run_pass<T, kIsReal, 3>,
                                                             run_pass<T, kIsReal, 4>,
                                                             run_pass<T, kIsReal, 5>,
                                                             nullptr,
                                                             run_pass<T, kIsReal, 7>,
                                                             run_pass<T, kIsReal, 8>};
  return pass.radix <= 8 ? kByRadix[pass.radix] : run_pass<T, kIsReal, 0>;
}

// Depth first, down to pieces that stay in the first cache.
template <typename T, bool kIsReal>
void run_up_to(const FftPass<T>* first, const FftPass<T>* last, Point<T>* points,
               Point<T>* scratch) {
  constexpr int64_t kCachedPoints = (int64_t{24} << 10) / sizeof(Point<T>);
  const int64_t count = last->radix * last->span;
  if (count > kCachedPoints && last > first) {
    for (int64_t j = 0; j < last->radix; ++j)
      run_up_to<T, kIsReal>(first, last - 1, points + j * last->span, scratch);
    first = last;
  }
  for (; first <= last; ++first) function_for<T, kIsReal> (*first)(*first, points, count, scratch);
}

template <typename T, bool kIsReal>
void run_passes(const FftTables<T>& tables, Point<T>* points, Point<T>* scratch) {
  if (tables.passes.empty()) return;
  run_up_to<T, kIsReal>(&tables.passes.front(), &tables.passes.back(), points, scratch);
}

}  // namespace jaxe::runtime::routines::JAXE_SIMD
