// How the GPU schedule hands work to work-items. Bodies run only for work that exists, so they may
// not hold barriers.
#pragma once

#include <functional>

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::gpu {

constexpr int64_t kGroupSize = kUsualGroupSize;
constexpr int64_t kGroupSide = 16;

// Whether a work-item can compute short vectors of the ops, or of those before `last`.
bool has_registers_for_vectors(const hlo::Computation& fused,
                               const hlo::Instruction* last = nullptr);

Index work_item(Builder& builder);
// The size that a kernel with sub-group ops asks for, or 0 if the target has no sub-groups.
int usual_sub_group(const Target& target);
// About as many work-groups keep the device busy, if each has much to do.
inline int64_t groups_to_fill(const Target& target) { return int64_t{4} * target.compute_units; }
int64_t power_of_two_above(int64_t count);  // or equal to it, and at most a work-group's size

// Runs the body if the index, which is not negative, is below `count`.
void when_below(Builder& builder, const Index& index, int64_t count, const Builder::LoopBody& body);

// Shares the items among the work-items of this work-group.
void for_each_in_group(Builder& builder, int64_t count, const Builder::LoopBody& body);
// Shares them among all work-groups.
void for_each_item(const FusionContext& context, int64_t count, const Builder::LoopBody& body);

// The index in a box of the element with this row-major number. Past the end it is unspecified.
Indices index_in(const Box& box, const Index& number);
// A work-item takes a short vector of elements where there are registers to spare.
void for_each_element(const FusionContext& context, const Box& box,
                      const std::function<void(const Indices&)>& body);

}  // namespace jaxe::codegen::gpu
