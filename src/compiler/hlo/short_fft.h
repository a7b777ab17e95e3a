// The FFTs that a kernel computes in registers. All others are expanded into these.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

constexpr int64_t kLongestShortFft = 16;

inline bool is_short_fft(const Instruction& instruction) {
  const Attributes& attributes = instruction.attributes;
  return instruction.opcode == Opcode::kFft && attributes.fft_lengths.size() == 1 &&
         (attributes.fft_type == FftType::kForward || attributes.fft_type == FftType::kInverse) &&
         instruction.shape.dims.back() > 1 && instruction.shape.dims.back() <= kLongestShortFft;
}

}  // namespace jaxe::hlo
