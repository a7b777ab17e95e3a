// Elementwise ops on single real numbers, as the device computes them.
#pragma once

#include <array>
#include <optional>

#include "compiler/hlo/module.h"

namespace jaxe::passes {

// Operands and result are bit patterns. Empty for what is better left to the device.
std::optional<uint64_t> evaluate_scalar(const hlo::Instruction& instruction,
                                        const std::array<uint64_t, 3>& operands);
std::optional<uint64_t> convert_scalar(DType from, DType to, uint64_t bits);

}  // namespace jaxe::passes
