// Kernels that read their sizes from memory, so that one build serves an op on every shape.
//
// They are for a program that is a single brief op, as JAX makes outside `jit`. Building a kernel
// for its shape would take far longer than all of its runs. So it would for each of very many small
// matmuls of different shapes.
#pragma once

#include <optional>

#include "compiler/codegen/fusion_kernel.h"

namespace jaxe::codegen {

bool has_many_small_matmuls(const hlo::Module& module);

// Nothing if the fusion should have a kernel for its own shape. The kernel may compute an element
// twice, so it cannot overwrite an operand.
std::optional<FusionKernel> generate_dynamic_shape_kernel(const hlo::Instruction& fusion,
                                                          const Target& target,
                                                          bool among_many_small_matmuls);

}  // namespace jaxe::codegen
