// Prepares a scatter for a GPU, where its windows are applied at once and without atomics: sorted
// by destination, those that meet are neighbours, and one work-item can combine them in order.
#pragma once

#include "hlo/builder.h"

namespace jaxe::fusion {

bool is_worth_sorting(const hlo::Instruction& instruction);
hlo::Value sort_windows(const hlo::Instruction& scatter);

}  // namespace jaxe::fusion
