// A short FFT as straight-line code, with an independent transform in each lane or work-item.
#pragma once

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen {

// The outputs of a transform of n points, whose roots of unity have this sign. It asks for each
// input only when it needs it, to spare registers.
Numbers butterfly(int64_t n, int sign, const std::function<Number(int64_t)>& input);

// The fusion's box with one index for each transform: its last dimension has size 1.
Box transforms_in(const FusionContext& context);
// Computes and stores all outputs of the transform at this index.
void compute_butterfly(const FusionContext& context, const Indices& index, const Tail& tail);

}  // namespace jaxe::codegen
