// The CPU schedule of each kind of fusion. A task owns a contiguous share of the work, and does it
// with explicit vectors and no barriers.
//
// What can be tuned in a kind of kernel is in its config. Its `candidates` are the configs worth
// trying, and the first is taken unless another is estimated to be clearly faster.
#pragma once

#include "compiler/codegen/elemental/attention_context.h"
#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::cpu {

void emit_loop(const FusionContext& context);
void emit_reduction(const FusionContext& context);
void emit_matmul(const FusionContext& context);
void emit_attention(const AttentionContext& context);
void emit_decoding(const AttentionContext& context);
void emit_scan(const FusionContext& context);
void emit_butterflies(const FusionContext& context);
void emit_update(const FusionContext& context);
void emit_scatter(const FusionContext& context);
void emit_sort(const FusionContext& context);
void emit_top_k(const FusionContext& context);

}  // namespace jaxe::codegen::cpu
