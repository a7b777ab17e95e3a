// Kernels that read their sizes from memory, so that one build serves an op on every shape.
//
// They are for a program that is a single brief op, as JAX makes outside `jit`. Building a kernel
// for its shape would take far longer than all of its runs. So it would for each of a crowd: very
// many brief fusions that differ only in their sizes and offsets, as those of a Python loop do.
#pragma once

#include <optional>
#include <unordered_set>

#include "compiler/codegen/fusion_kernel.h"

namespace jaxe::codegen {

std::unordered_set<const hlo::Instruction*> fusions_in_crowds(const hlo::Module& module);

// Nothing if the fusion should have a kernel for its own shape. The kernel may compute an element
// twice, so it cannot overwrite an operand.
std::optional<FusionKernel> generate_dynamic_shape_kernel(const hlo::Instruction& fusion,
                                                          const Target& target, bool is_in_crowd);

}  // namespace jaxe::codegen
