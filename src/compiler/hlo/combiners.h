// Recognising the plain ways of combining two elements: add, multiply, maximum, minimum, and, or,
// xor.
#pragma once

#include <optional>
#include <string>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

// The bytes of the element with which such an op leaves every other unchanged, if the type has one.
// For adding floats it is -0.
std::optional<std::string> identity_of(Opcode opcode, DType dtype);

// The op, if it has an identity and is applied to the only two parameters of its computation.
std::optional<Opcode> combining_op(const Instruction& instruction);
inline std::optional<Opcode> simple_combiner(const Computation& combiner) {
  return combining_op(*combiner.root());
}

}  // namespace jaxe::hlo
