// Reductions, windows and thin convolutions. Several work-items take turns at the reduced
// elements of one result, and merge their totals by sub-group shuffles and through local memory.
#include <algorithm>
#include <bit>

#include "compiler/codegen/elemental/reduction.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/tile/reduce.h"

namespace jaxe::codegen::gpu {
namespace {

constexpr int64_t kMinElementsPerWorkItem = 4;

struct WorkItemsPerOutput {
  int64_t size = 1;
  // How far apart they are. They are neighbours where the reduced elements are, and otherwise
  // neighbours have neighbouring outputs.
  int64_t spacing = 1;
};

struct ReductionConfig {
  WorkItemsPerOutput per_output;
  int lanes = 1;  // neighbouring reduced elements that a work-item takes at once
};

bool reduces_rows(const hlo::Instruction& hero) {
  return hero.opcode == hlo::Opcode::kReduce &&
         contains(hero.attributes.dimensions, innermost_dim(hero.operand(0)->shape.dims));
}

// One message then brings each work-item up to 16 bytes of the narrowest large input.
int choose_lanes(const FusionContext& context, const Reduction& reduction) {
  constexpr int kMostLanes = 8;
  const hlo::Instruction& hero = context.hero();
  if (!reduction.may_reorder() || !reduces_rows(hero) || hero.shape.is_tuple()) return 1;
  int lanes = kMostLanes / 2;
  for (const hlo::Instruction* each : context.analysis.computation->post_order()) {
    if (each->shape.is_array() && bit_width(each->shape.dtype) <= 16 &&
        each->shape.dtype != DType::kPred &&
        each->shape.element_count() >= hero.operand(0)->shape.element_count()) {
      lanes = kMostLanes;
    }
  }
  const Dims& dims = reduction.reduced_dims();
  while (lanes > 1 && (dims[innermost_dim(dims)] % lanes != 0 ||
                       product(dims) < lanes * kGroupSide * kMinElementsPerWorkItem)) {
    lanes /= 2;
  }
  return has_registers_for_vectors(*context.analysis.computation, &hero) ? lanes : 1;
}

WorkItemsPerOutput choose_work_items(const FusionContext& context, const Reduction& reduction,
                                     int lanes) {
  if (!reduction.may_reorder()) return {};
  const int64_t reduced_elements = product(reduction.reduced_dims()) / lanes;
  const int64_t results = product(context.box.dims);
  const auto fitting = [](int64_t count) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, kGroupSize)));
  };
  const int64_t idle =
      ceil_div(context.shares_tasks ? context.target.resident_work_items : kGroupSize, results);
  const int64_t useful = fitting(std::min(idle, reduced_elements / kMinElementsPerWorkItem));
  if (reduces_rows(context.hero())) {
    return {std::max(useful, fitting(std::min(reduced_elements, kGroupSide))), 1};
  }
  const int64_t size = std::min(useful, kGroupSize / fitting(std::min(results, kGroupSide)));
  return {size, kGroupSize / size};
}

std::vector<ReductionConfig> candidates(const FusionContext& context, const Reduction& reduction) {
  const int lanes = choose_lanes(context, reduction);
  return {{choose_work_items(context, reduction, lanes), lanes}};
}

// The size that a kernel with sub-group ops asks for, or 0 if the target has no sub-groups.
int usual_sub_group(const Target& target) {
  const std::vector<int>& sizes = target.sub_group_sizes;
  if (sizes.empty()) return 0;
  return std::find(sizes.begin(), sizes.end(), 16) != sizes.end() ? 16 : sizes.front();
}

void emit(const FusionContext& context, const Reduction& reduction, const ReductionConfig& config) {
  Builder& builder = context.builder;
  const WorkItemsPerOutput& per_output = config.per_output;
  const int64_t results = product(context.box.dims);
  const int lanes = config.lanes;
  const int64_t vectors = product(reduction.reduced_dims()) / lanes;
  const int64_t outputs_in_group = kGroupSize / per_output.size;
  const Index member = work_item(builder) / per_output.spacing % per_output.size;
  const Index own_output = per_output.spacing == 1 ? work_item(builder) / per_output.size
                                                   : work_item(builder) % per_output.spacing;

  context.parallel_for(ceil_div(results, outputs_in_group), [&](const Index& group) {
    const Index number = group * outputs_in_group + own_output;
    const kernel::NumberVariables total(
        per_output.size == 1 ? reduction.initial() : reduction.lane_initial(), lanes);
    when_below(builder, number, results, [&](const Index& result) {
      const int64_t rounds = ceil_div(vectors, per_output.size);
      const kernel::NumberVariables block =
          reduction.sums_in_blocks(rounds)
              ? kernel::NumberVariables(reduction.lane_initial(), lanes)
              : total;
      const auto step = [&](const Indices& round) {
        when_below(builder, round[0] * per_output.size + member, vectors, [&](const Index& vector) {
          const Index reduced_index = vector * lanes + builder.lane(lanes);
          block.set(reduction.accumulate(block.get(), index_in(context.box, result),
                                         delinearize(reduced_index, reduction.reduced_dims())));
        });
      };
      reduction.for_each_step({rounds}, 1, step, [&] {
        total.set(reduction.combine(total.get(), block.get()));
        block.set(reduction.lane_initial());
      });
    });
    const Numbers merged =
        per_output.size == 1
            ? total.get()
            : reduction.merge_lanes(tile::all_reduce(
                  reduction.merge_halves(total.get()), per_output.spacing, per_output.size,
                  usual_sub_group(context.target),
                  [&](const Numbers& a, const Numbers& b) { return reduction.merge(a, b); }));
    when_below(builder, member, 1, [&](const Index&) {
      when_below(builder, number, results, [&](const Index& result) {
        context.emit_epilogue({index_in(context.box, result)}, {reduction.result(merged)}, {});
      });
    });
  });
}

}  // namespace

void emit_reduction(const FusionContext& context) {
  const Reduction reduction(context.values, context.hero());
  emit(context, reduction, candidates(context, reduction).front());
}

}  // namespace jaxe::codegen::gpu
