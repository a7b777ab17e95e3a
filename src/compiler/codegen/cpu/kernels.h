// The CPU schedule of each kind of stage. A task owns a contiguous share of the work, and does it
// with explicit vectors and no barriers.
#pragma once

#include "compiler/codegen/stage_context.h"

namespace jaxe::codegen::cpu {

void emit_loop(const StageContext& context);
void emit_reduction(const StageContext& context);
void emit_matmul(const StageContext& context);
void emit_scan(const StageContext& context);
void emit_butterflies(const StageContext& context);
void emit_update(const StageContext& context);
void emit_scatter(const StageContext& context);
void emit_sort(const StageContext& context);
void emit_top_k(const StageContext& context);

}  // namespace jaxe::codegen::cpu
