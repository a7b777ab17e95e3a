// The FFTs that one kernel computes: short ones in registers, and on a GPU those that fit in local
// memory. All others are expanded into these.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

constexpr int64_t kLongestShortFft = 16;

// Every GPU has this much local memory.
inline int64_t longest_local_fft(DType dtype) { return (32 << 10) / byte_width(dtype); }

// The product of the prime factors that have short transforms.
inline int64_t smooth_part(int64_t length) {
  int64_t part = 1;
  for (int64_t factor = 2; factor <= kLongestShortFft; ++factor) {
    while (length / part % factor == 0) part *= factor;
  }
  return part;
}

inline bool is_local_fft(const Instruction& instruction) {
  const Attributes& attributes = instruction.attributes;
  if (instruction.opcode != Opcode::kFft || attributes.fft_lengths.size() != 1 ||
      (attributes.fft_type != FftType::kForward && attributes.fft_type != FftType::kInverse)) {
    return false;
  }
  const int64_t length = instruction.shape.dims.back();
  return length > 1 && length <= longest_local_fft(instruction.shape.dtype) &&
         smooth_part(length) == length;
}

inline bool is_short_fft(const Instruction& instruction) {
  return is_local_fft(instruction) && instruction.shape.dims.back() <= kLongestShortFft;
}

}  // namespace jaxe::hlo
