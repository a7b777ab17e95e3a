#include "compiler/codegen/gpu/grid.h"

#include <algorithm>
#include <bit>

#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {

using kernel::below;

// A work-item has registers for about 60 values. Vectors take four times as many, and most of all
// where they can straddle an edge.
bool has_registers_for_vectors(const hlo::Computation& fused, const hlo::Instruction* last) {
  constexpr int64_t kMaxValues = 20;
  int64_t values = 0;
  int64_t unrolled = 1;
  for (const hlo::Instruction* each : fused.post_order()) {
    if (each == last) break;
    if (each->opcode == hlo::Opcode::kPad || each->opcode == hlo::Opcode::kConcatenate)
      return false;
    if (fusion::is_reduction(*each))
      unrolled = std::max(unrolled, product(fusion::reduced_dims_of(*each)));
    if (each->opcode != hlo::Opcode::kConstant && !fusion::is_view(*each))
      values += ceil_div(byte_width(each->shape.leaves()[0].dtype), 4) *
                (is_elementwise(each->opcode) ? 1 : 2);
  }
  return values * unrolled <= kMaxValues;
}

Index work_item(Builder& builder) { return builder.work_item(); }

int usual_sub_group(const Target& target) {
  const std::vector<int>& sizes = target.sub_group_sizes;
  if (sizes.empty()) return 0;
  return std::find(sizes.begin(), sizes.end(), 16) != sizes.end() ? 16 : sizes.front();
}

int64_t power_of_two_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, kGroupSize)));
}

void when_below(Builder& builder, const Index& index, int64_t count,
                const Builder::LoopBody& body) {
  builder.when(within(builder, index, below(count)).holds, 1,
               [&] { body(narrow(builder, index, below(count))); });
}

void for_each_in_group(Builder& builder, int64_t count, const Builder::LoopBody& body) {
  const int64_t size = builder.function().attributes.group_size;
  builder.loop(ceil_div(count, size), [&](const Index& round) {
    when_below(builder, round * size + work_item(builder), count, body);
  });
}

void for_each_item(const FusionContext& context, int64_t count, const Builder::LoopBody& body) {
  context.parallel_for(ceil_div(count, kGroupSize), [&](const Index& group) {
    when_below(context.builder, group * kGroupSize + work_item(context.builder), count, body);
  });
}

Indices index_in(const Box& box, const Index& number) {
  return box.at(delinearize(assume(number, below(product(box.dims))), box.dims));
}

void for_each_element(const FusionContext& context, const Box& box,
                      const std::function<void(const Indices&)>& body) {
  constexpr int kLanes = 4;
  const int64_t count = product(box.dims);
  const int lanes = count >= kLanes * kGroupSize &&
                            box.dims[innermost_dim(box.dims)] % kLanes == 0 &&
                            has_registers_for_vectors(*context.analysis.computation)
                        ? kLanes
                        : 1;
  for_each_item(context, count / lanes, [&](const Index& item) {
    body(index_in(box, item * lanes + context.builder.lane(lanes)));
  });
}

}  // namespace jaxe::codegen::gpu
