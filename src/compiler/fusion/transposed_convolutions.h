// A convolution whose input has zeros between its elements, as a transposed one and the input
// gradient of a strided one have. Outputs of one phase meet the real elements with the same few
// taps, so each phase is a plain convolution.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

bool multiplies_inserted_zeros(const hlo::Instruction& instruction);
// Takes the zeros out of one dimension.
hlo::Value convolve_by_phases(const hlo::Instruction& convolution);

}  // namespace jaxe::fusion
