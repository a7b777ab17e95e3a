// Reductions, windows and thin convolutions. Several work-items take turns at the reduced
// elements of one result, and merge their totals by sub-group shuffles and through local memory.
#include <algorithm>

#include "compiler/codegen/elemental/reduction.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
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
  int lanes = 1;    // neighbouring reduced elements that a work-item takes at once
  int columns = 1;  // or neighbouring outputs
  int64_t group_size = kGroupSize;
};

bool reduces_rows(const hlo::Instruction& hero) {
  return hero.opcode == hlo::Opcode::kReduce &&
         contains(hero.attributes.dimensions, innermost_dim(hero.operand(0)->shape.dims));
}

// One message then brings each work-item up to 16 bytes of the narrowest large input.
int widest_vector(const FusionContext& context, const Reduction& reduction) {
  constexpr int kMostLanes = 8;
  const hlo::Instruction& hero = context.hero();
  if (!reduction.may_reorder() || hero.opcode != hlo::Opcode::kReduce || hero.shape.is_tuple() ||
      !has_registers_for_vectors(*context.analysis.computation, &hero)) {
    return 1;
  }
  for (const hlo::Instruction* each : context.analysis.computation->post_order()) {
    if (each->shape.is_array() && bit_width(each->shape.dtype) <= 16 &&
        each->shape.dtype != DType::kPred &&
        each->shape.element_count() >= hero.operand(0)->shape.element_count()) {
      return kMostLanes;
    }
  }
  return kMostLanes / 2;
}

int64_t useful_work_items(const FusionContext& context, int64_t outputs, int64_t terms) {
  const int64_t idle =
      ceil_div(context.shares_tasks ? context.target.resident_work_items : kGroupSize, outputs);
  return power_of_two_above(std::min(idle, terms / kMinElementsPerWorkItem));
}

ReductionConfig config_for_rows(const FusionContext& context, const Reduction& reduction) {
  const Dims& dims = reduction.reduced_dims();
  int lanes = widest_vector(context, reduction);
  while (lanes > 1 && (dims[innermost_dim(dims)] % lanes != 0 ||
                       product(dims) < lanes * kGroupSide * kMinElementsPerWorkItem)) {
    lanes /= 2;
  }
  const int64_t terms = product(dims) / lanes;
  return {{std::max(useful_work_items(context, product(context.box.dims), terms),
                    power_of_two_above(std::min(terms, kGroupSide))),
           1},
          lanes};
}

// Neighbours read at least a cache line together. Each column of a vector is finished by a
// work-item of its own.
ReductionConfig config_for_columns(const FusionContext& context, const Reduction& reduction) {
  constexpr int64_t kVectorsInCacheLine = 4;
  const Dims& dims = context.box.dims;
  const int widest = widest_vector(context, reduction);
  for (int columns = widest;; columns /= 2) {
    const int64_t vectors = product(dims) / columns;
    if (columns > 1 && (vectors < kGroupSide || dims[innermost_dim(dims)] % columns != 0)) continue;
    const int64_t neighbours = columns == 1 ? kGroupSide : kVectorsInCacheLine * widest / columns;
    const int64_t most = kGroupSize / power_of_two_above(std::min(vectors, neighbours));
    const int64_t size =
        std::min(useful_work_items(context, vectors, product(reduction.reduced_dims())), most);
    // Short columns leave work-items idle, and narrower vectors give them work.
    const bool leaves_idle =
        context.shares_tasks && size < most && vectors * size < context.target.resident_work_items;
    if (columns == 1 || (size >= columns && !leaves_idle))
      return {{size, kGroupSize / size}, 1, columns};
  }
}

// The order of a sum depends on its work-items and their lanes alone.
std::vector<ReductionConfig> variants(const FusionContext& context, const Reduction& reduction) {
  constexpr int64_t kBytesThatHideLaunch = 8 << 20;
  const ReductionConfig first = !reduction.may_reorder() ? ReductionConfig{}
                                : reduces_rows(context.hero())
                                    ? config_for_rows(context, reduction)
                                    : config_for_columns(context, reduction);
  std::vector<ReductionConfig> configs{first};
  // Only launches of the usual size are merged with others.
  if (!context.shares_tasks || context.hero().operand(0)->shape.byte_size() < kBytesThatHideLaunch)
    return configs;
  for (const int64_t size : {kGroupSize / 2, kGroupSize * 2, kGroupSize / 4}) {
    if (size < first.per_output.size || size > context.target.max_work_group_size) continue;
    ReductionConfig& config = configs.emplace_back(first);
    config.group_size = size;
    if (first.per_output.spacing > 1) config.per_output.spacing = size / first.per_output.size;
  }
  return configs;
}

// The total of the column that is this member's to finish.
Numbers merge_work_items(const FusionContext& context, const Reduction& reduction,
                         const ReductionConfig& config, const Numbers& totals,
                         const Index& member) {
  const auto merge = [&](const Numbers& numbers, const tile::Combiner& combine) {
    return tile::all_reduce(numbers, config.per_output.spacing, config.per_output.size,
                            usual_sub_group(context.target), combine);
  };
  if (config.columns == 1) {
    return reduction.merge_lanes(
        merge(reduction.merge_halves(totals),
              [&](const Numbers& a, const Numbers& b) { return reduction.merge(a, b); }));
  }
  Numbers columns;
  for (int i = 0; i < config.columns; ++i)
    columns.push_back(map_parts(totals[0], [&](Value part) { return take_lanes(part, i); }));
  columns = merge(columns, [&](Numbers a, const Numbers& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = reduction.merge({a[i]}, {b[i]})[0];
    return a;
  });
  Number own = columns[0];
  for (int i = 1; i < config.columns; ++i)
    own = select(evaluate(context.builder, member) == i, columns[i], own);
  return reduction.merge_lanes({own});
}

void emit(const FusionContext& context, const Reduction& reduction, const ReductionConfig& config) {
  Builder& builder = context.builder;
  builder.set_group_size(config.group_size);
  const WorkItemsPerOutput& per_output = config.per_output;
  const int columns = config.columns;
  const int64_t results = product(context.box.dims) / columns;
  const int lanes = config.lanes;
  const int64_t vectors = product(reduction.reduced_dims()) / lanes;
  const int64_t outputs_in_group = config.group_size / per_output.size;
  const Index member = work_item(builder) / per_output.spacing % per_output.size;
  const Index own_output = per_output.spacing == 1 ? work_item(builder) / per_output.size
                                                   : work_item(builder) % per_output.spacing;

  context.parallel_for(ceil_div(results, outputs_in_group), [&](const Index& group) {
    const Index number = group * outputs_in_group + own_output;
    const kernel::NumberVariables total(
        per_output.size == 1 ? reduction.initial() : reduction.lane_initial(), lanes * columns);
    when_below(builder, number, results, [&](const Index& result) {
      const int64_t rounds = ceil_div(vectors, per_output.size);
      const kernel::NumberVariables block =
          reduction.sums_in_blocks(rounds)
              ? kernel::NumberVariables(reduction.lane_initial(), lanes * columns)
              : total;
      const auto step = [&](const Indices& round) {
        when_below(builder, round[0] * per_output.size + member, vectors, [&](const Index& vector) {
          const Index reduced_index = vector * lanes + builder.lane(lanes);
          const Index output = result * columns + builder.lane(columns);
          block.set(reduction.accumulate(block.get(), index_in(context.box, output),
                                         delinearize(reduced_index, reduction.reduced_dims())));
        });
      };
      reduction.for_each_step({rounds}, 1, step, [&] {
        total.set(reduction.combine(total.get(), block.get()));
        block.set(reduction.lane_initial());
      });
    });
    const Numbers merged = per_output.size == 1
                               ? total.get()
                               : merge_work_items(context, reduction, config, total.get(), member);
    when_below(builder, member, columns, [&](const Index& column) {
      when_below(builder, number, results, [&](const Index& result) {
        context.emit_epilogue({index_in(context.box, result * columns + column)},
                              {reduction.result(merged)}, {});
      });
    });
  });
}

}  // namespace

void emit_reduction(const FusionContext& context) {
  const Reduction reduction(context.values, context.hero());
  emit(context, reduction, context.launch.choose(variants(context, reduction)));
}

}  // namespace jaxe::codegen::gpu
