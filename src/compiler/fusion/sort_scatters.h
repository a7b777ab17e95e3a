// Prepares a scatter for a GPU, where its windows are applied at once and without atomics: sorted
// by destination, those that meet are neighbours, and one work-item can combine them in order.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// Keeps `indices_are_sorted` only where it makes the windows that meet neighbours.
void drop_weak_sorted_flags(hlo::Computation& computation);

bool is_worth_sorting(const hlo::Instruction& instruction);
hlo::Value sort_windows(const hlo::Instruction& scatter);

}  // namespace jaxe::fusion
