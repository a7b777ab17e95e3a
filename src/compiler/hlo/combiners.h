// Combiners of elements: recognising the plain ones (add, multiply, maximum, minimum, and, or,
// xor), and applying one to whole arrays.
#pragma once

#include <optional>
#include <string>

#include "compiler/hlo/builder.h"

namespace jaxe::hlo {

// The bytes of the element with which such an op leaves every other unchanged, if the type has one.
// For adding floats it is -0.
std::optional<std::string> identity_of(Opcode opcode, DType dtype);

// The op, if it has an identity and is applied to the only two parameters of its computation.
std::optional<Opcode> combining_op(const Instruction& instruction);
inline std::optional<Opcode> simple_combiner(const Computation& combiner) {
  return combining_op(*combiner.root());
}

// Whether a computation on scalars can be applied to whole arrays, op by op.
bool is_elementwise(const Computation& computation);
// The leaves of the result of applying it so.
Values apply_elementwise(const Computation& computation, const Values& arrays);

}  // namespace jaxe::hlo
