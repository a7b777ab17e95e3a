// The GPU schedule of each kind of fusion. A task is a work-group, whose neighbouring work-items
// touch neighbouring addresses. No work-group waits for another.
#pragma once

#include "compiler/codegen/elemental/attention_context.h"
#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::gpu {

void emit_loop(const FusionContext& context);
void emit_reduction(const FusionContext& context);
void emit_matmul(const FusionContext& context);
void emit_attention(const AttentionContext& context);
void emit_decoding(const AttentionContext& context);
void emit_scan(const FusionContext& context);
void emit_fft(const FusionContext& context);
void emit_update(const FusionContext& context);
void emit_scatter(const FusionContext& context);
void emit_sort(const FusionContext& context);
void emit_top_k(const FusionContext& context);
void emit_panel(const FusionContext& context);

}  // namespace jaxe::codegen::gpu
