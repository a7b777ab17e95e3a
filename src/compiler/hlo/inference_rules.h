// The parts of shape inference, shared between its source files.
#pragma once

#include "base/error.h"
#include "compiler/hlo/inference.h"

namespace jaxe::hlo::inference {

// Messages are literals, so that a check that passes costs nothing.
inline void require(bool holds, const char* complaint) {
  if (!holds) invalid(complaint);
}

// The operand's shape, which must be an array.
const Shape& array_operand(const Instruction& instruction, size_t i);
// Each must be a dimension below `rank`, and none may repeat.
void require_dims(const Dims& dims, int64_t rank);
void require_signature(const Computation& callee, const std::vector<Shape>& parameters,
                       const Shape& result);
// A combiner takes two sets of `scalars`, and returns one.
void require_combiner(const Computation& combiner, const std::vector<Shape>& scalars);
// One array as itself, and several as a tuple.
Shape array_or_tuple(std::vector<Shape> arrays);
// The only entry of `dimensions`.
int64_t single_dim(const Instruction& instruction, int64_t rank);
// The size after dilating and padding; it may be negative.
int64_t padded_size(int64_t size, int64_t low, int64_t high, int64_t interior);

// Each is empty for the opcodes of the others.
std::optional<Shape> of_movement(const Instruction& instruction);
std::optional<Shape> of_reduction(const Instruction& instruction);
std::optional<Shape> of_algebra(const Instruction& instruction);

Dims windowed_dims(const Dims& base, const std::vector<WindowDim>& window);

}  // namespace jaxe::hlo::inference
