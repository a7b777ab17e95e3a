// The GPU schedule of each kind of stage. A task is a work-group, whose neighbouring work-items
// touch neighbouring addresses. No work-group waits for another.
#pragma once

#include "compiler/codegen/stage_context.h"

namespace jaxe::codegen::gpu {

void emit_loop(const StageContext& context);
void emit_reduction(const StageContext& context);
void emit_matmul(const StageContext& context);
void emit_scan(const StageContext& context);
void emit_butterflies(const StageContext& context);
void emit_update(const StageContext& context);
void emit_scatter(const StageContext& context);
void emit_sort(const StageContext& context);

}  // namespace jaxe::codegen::gpu
