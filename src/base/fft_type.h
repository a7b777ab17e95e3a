// The four kinds of Fourier transform, and the sizes of their two sides.
#pragma once

#include <cstdint>

namespace jaxe {

// The values are XLA's.
enum class FftType : uint8_t { kForward, kInverse, kRealForward, kRealInverse };

inline bool is_inverse(FftType type) {
  return type == FftType::kInverse || type == FftType::kRealInverse;
}

// Of a real signal's spectrum, only the first half is stored.
inline int64_t input_count(FftType type, int64_t length) {
  return type == FftType::kRealInverse ? length / 2 + 1 : length;
}
inline int64_t output_count(FftType type, int64_t length) {
  return type == FftType::kRealForward ? length / 2 + 1 : length;
}

}  // namespace jaxe
