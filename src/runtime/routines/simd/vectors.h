// Real and complex vectors of the instruction set that is being built for, which is JAXE_SIMD.
#pragma once

#include <immintrin.h>

#include <complex>

namespace jaxe::runtime::routines::JAXE_SIMD {

#ifdef __AVX2__
constexpr int kVectorBytes = 32;
#define JAXE_INTRINSIC(name) _mm256_##name
#else
constexpr int kVectorBytes = 16;
#define JAXE_INTRINSIC(name) _mm_##name
#endif

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Doubles [[gnu::vector_size(kVectorBytes)]] = double;

template <typename T>
using Vector = std::conditional_t<sizeof(T) == sizeof(float), Floats, Doubles>;
template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);
// Shuffles are cheap only within parts of 16 bytes, which hold this many lanes.
template <typename T>
constexpr int kPartLanes = 16 / sizeof(T);

inline Floats sqrt(Floats x) { return JAXE_INTRINSIC(sqrt_ps)(x); }
inline Doubles sqrt(Doubles x) { return JAXE_INTRINSIC(sqrt_pd)(x); }
inline Floats abs(Floats x) { return JAXE_INTRINSIC(andnot_ps)(-Floats{}, x); }
inline Doubles abs(Doubles x) { return JAXE_INTRINSIC(andnot_pd)(-Doubles{}, x); }

template <typename Mask>
bool any(Mask mask) {
  return JAXE_INTRINSIC(movemask_ps)(reinterpret_cast<Floats>(mask)) != 0;
}

// Within each part, the lanes of both in turn: the first half in `low`, and the second in `high`.
inline void zip(Floats a, Floats b, Floats& low, Floats& high) {
  low = JAXE_INTRINSIC(unpacklo_ps)(a, b);
  high = JAXE_INTRINSIC(unpackhi_ps)(a, b);
}
inline void zip(Doubles a, Doubles b, Doubles& low, Doubles& high) {
  low = JAXE_INTRINSIC(unpacklo_pd)(a, b);
  high = JAXE_INTRINSIC(unpackhi_pd)(a, b);
}

#undef JAXE_INTRINSIC

// The first and the last part of a vector, which may be one and the same, each at its own address.
template <typename T>
Vector<T> load_parts(const T* first, [[maybe_unused]] const T* last) {
#ifdef __AVX2__
  return reinterpret_cast<Vector<T>>(_mm256_loadu2_m128(reinterpret_cast<const float*>(last),
                                                        reinterpret_cast<const float*>(first)));
#else
  return reinterpret_cast<Vector<T>>(_mm_loadu_ps(reinterpret_cast<const float*>(first)));
#endif
}

template <typename T>
void store_parts(T* first, [[maybe_unused]] T* last, Vector<T> x) {
#ifdef __AVX2__
  _mm256_storeu2_m128(reinterpret_cast<float*>(last), reinterpret_cast<float*>(first),
                      reinterpret_cast<Floats>(x));
#else
  _mm_storeu_ps(reinterpret_cast<float*>(first), reinterpret_cast<Floats>(x));
#endif
}

// Within each part: a transpose of as many rows as it has lanes, or else the even lanes of two rows
// apart from the odd ones.
template <typename T, int kCount>
void unzip(Vector<T> (&rows)[kCount]) {
  for (int round = 1; round < kPartLanes<T>; round *= 2) {
    Vector<T> next[kCount];
    for (int i = 0; i < kCount / 2; ++i)
      zip(rows[i], rows[i + kCount / 2], next[2 * i], next[2 * i + 1]);
    for (int i = 0; i < kCount; ++i) rows[i] = next[i];
  }
}

template <typename V>
struct Complex {
  V re;
  V im;

  Complex() = default;
  Complex(V real, V imaginary) : re(real), im(imaginary) {}
  // g++ would copy the whole in pieces smaller than a vector, and the next load then stalls.
  // NOLINTBEGIN(modernize-use-equals-default)
  Complex(const Complex& other) : re(other.re), im(other.im) {}
  Complex& operator=(Complex other) {
    re = other.re;
    im = other.im;
    return *this;
  }
  // NOLINTEND(modernize-use-equals-default)

  friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  template <typename T>
  friend Complex operator*(Complex a, const std::complex<T>& b) {
    return {a.re * b.real() - a.im * b.imag(), a.re * b.imag() + a.im * b.real()};
  }
  template <typename Real>
  friend Complex operator*(Complex a, Real b) {
    return {a.re * b, a.im * b};
  }
};

// With these, one algorithm serves real and complex vectors.
template <typename V>
V conj(V x) {
  return x;
}
template <typename V>
Complex<V> conj(Complex<V> x) {
  return {x.re, -x.im};
}
template <typename V>
V real(V x) {
  return x;
}
template <typename V>
V real(Complex<V> x) {
  return x.re;
}
template <typename V>
V imag(V /*x*/) {
  return V{};
}
template <typename V>
V imag(Complex<V> x) {
  return x.im;
}
// A real element drops the imaginary part.
template <typename Element, typename V>
Element make(V re, V im) {
  if constexpr (std::is_same_v<Element, V>) {
    return re;
  } else {
    return {re, im};
  }
}

}  // namespace jaxe::runtime::routines::JAXE_SIMD
