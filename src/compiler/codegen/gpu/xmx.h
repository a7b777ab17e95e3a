// The matrix units (XMX), through cl_intel_subgroup_matrix_multiply_accumulate. A sub-group adds
// the product of an 8 x 16 and a 16 x N matrix to 8 x N float sums, where N is the sub-group's
// size.
//
// Work-item n holds column n of the sums, and of the right matrix as eight pairs along K.
// Of each row of the left matrix it holds pair n in a sub-group of 8, and element n in one of 16.
#pragma once

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::gpu {

constexpr int kUnitRows = 8;
constexpr int kUnitK = 16;

// Whether the hero can use them: both operands are f16 or both bf16, and are summed in f32.
bool suits_xmx(const FusionContext& context);

// `left` is a vector of eight s32 or s16, and `right` one of eight s32.
Value mma(const FusionContext& context, Value left, Value right, Value sums);

}  // namespace jaxe::codegen::gpu
