// HLO as text for people to read, close to XLA's own syntax. Long constants are cut short.
#pragma once

#include <string>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

std::string to_string(const Instruction& instruction);
// In the order of the schedule, if there is one.
std::string to_string(const Computation& computation);
std::string to_string(const Module& module);

}  // namespace jaxe::hlo
