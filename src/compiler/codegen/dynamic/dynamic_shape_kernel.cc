#include "compiler/codegen/dynamic/dynamic_shape_kernel.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "compiler/codegen/dynamic/strided_form.h"
#include "compiler/codegen/elemental/reduction.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/fusion/block_fusion.h"
#include "compiler/fusion/indexing.h"
#include "compiler/hlo/attention_fusion.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using kernel::below;

// Every array is declared this long, so that the source does not show its size.
constexpr int64_t kLongestArray = int64_t{1} << 28;
constexpr int kMaxLanes = 16;
// A long reduction is two fusions.
constexpr int64_t kMaxFusions = 2;
// A run then takes at most a hundredth of a build.
constexpr double kMaxCycles = 1.5e6;
// It may take this much longer than a kernel for its own shape would, which has tiles and blocks.
constexpr double kMaxSlowdown = 2;
constexpr double kUnnoticedCycles = 1e5;
constexpr int64_t kMaxGpuSteps = int64_t{1} << 22;
constexpr int64_t kMaxGpuReduced = 2048;
constexpr size_t kSmallestCrowd = 24;
constexpr int64_t kMaxBriefProducts = int64_t{1} << 20;
constexpr int64_t kMaxBriefElements = int64_t{1} << 14;
// Steps between two chances to share the work among tasks.
constexpr int64_t kRunSteps = 512;

// A counter for each loop, or for those over the result alone.
using Counters = std::vector<Value>;

// The loop whose neighbouring iterations are the lanes of a vector.
struct Vectors {
  size_t loop = 0;
  int lanes = 1;
};

class Generator {
 public:
  Generator(const Instruction& fusion, const StridedForm& form, Vectors vectors,
            const Target& target)
      : fused_(*fusion.called[0]), form_(form), vectors_(vectors), builder_(target) {
    for (const Instruction* operand : fusion.operands())
      inputs_.push_back(Array::parameter(builder_, operand->shape.dtype, kLongestArray));
    for (const Shape& shape : fusion.shape.leaves())
      outputs_.push_back(Array::parameter(builder_, shape.dtype, kLongestArray));
    table_ = builder_.parameter(DType::kS32, kLongestArray);
    // A mean divides by its size. Integers stay in the source, where dividing by them is cheap.
    for (const Instruction* each : fused_.post_order()) {
      if (each->opcode != Opcode::kConstant || !is_float(each->shape.dtype)) continue;
      constants_.emplace_back(each,
                              Array::parameter(builder_, each->shape.dtype, 1).read(builder_, 0));
    }
    for (const int64_t extent : form.extents) extents_.push_back(from_table(extent));
    for (const StridedForm::Access& access : form.accesses) {
      Steps& steps = steps_.emplace_back(Steps{from_table_unless_plain(access.offset)});
      for (const int64_t stride : access.strides)
        steps.strides.push_back(from_table_unless_plain(stride));
    }
  }

  FusionKernel generate() {
    builder_.is_gpu() ? loop_over_work_items() : loop_over_tiles();
    FusionKernel kernel{.launches = {builder_.finish()}};
    kernel.constants.emplace_back(reinterpret_cast<const char*>(sizes_.data()),
                                  sizes_.size() * sizeof(int32_t));
    for (const auto& [constant, number] : constants_)
      kernel.constants.push_back(constant->attributes.literal);
    return kernel;
  }

 private:
  struct Steps {
    Value offset;
    std::vector<Value> strides;
  };

  Value integer(int64_t number) { return builder_.integer(DType::kS32, number); }

  Value from_table(int64_t number) {
    sizes_.push_back(static_cast<int32_t>(number));
    return read(builder_, table_, std::ssize(sizes_) - 1);
  }

  // Strides of 0 and 1 decide how values are loaded, so they are in the source.
  Value from_table_unless_plain(int64_t number) {
    return number == 0 || number == 1 ? integer(number) : from_table(number);
  }

  Index as_index(Value value) { return builder_.index_of(value, below(kLongestArray - kMaxLanes)); }

  void loop(Value begin, Value end, int64_t trips, const std::function<void(Value)>& body) {
    builder_.loop(as_index(begin), as_index(end), trips,
                  [&](const Index& counter) { body(evaluate(builder_, counter)); });
  }

  void share(int64_t count, const std::function<void(Value)>& body) {
    builder_.task_loop(as_index(from_table(count)), count,
                       [&](const Index& counter) { body(evaluate(builder_, counter)); });
  }

  static Counters delinearize(Value number, const std::vector<Value>& counts) {
    Counters counters(counts.size());
    for (size_t loop = counts.size() - 1; loop > 0; --loop) {
      const Value outer = number / counts[loop];
      counters[loop] = number - outer * counts[loop];
      number = outer;
    }
    counters[0] = number;
    return counters;
  }

  int lanes_along(size_t loop) const { return loop == vectors_.loop ? vectors_.lanes : 1; }

  void loop_over_work_items() {
    const int64_t count = product(std::span(form_.extents).first(form_.result_rank));
    const Value results = from_table(count);
    const std::vector<Value> extents(extents_.begin(), extents_.begin() + form_.result_rank);
    share(ceil_div(count, gpu::kGroupSize), [&](Value group) {
      const Value item = group * gpu::kGroupSize + evaluate(builder_, gpu::work_item(builder_));
      builder_.when(item < results, 1, [&] { compute({delinearize(item, extents)}); });
    });
  }

  // A reduction keeps a tile of totals, which share their loads and hide each other's latency. A
  // tile that would pass an end repeats the last row or vector.
  void loop_over_tiles() {
    const size_t inner = form_.result_rank - 1;
    Dims sides(form_.result_rank, 1);
    if (form_.reduction != nullptr && inner > 0) {
      sides[inner - 1] = 4;
      sides[inner] = 2;
    } else if (form_.reduction != nullptr && form_.extents[inner] > 1) {
      sides[inner] = 4;
    }
    Dims counts;
    for (size_t loop = 0; loop <= inner; ++loop)
      counts.push_back(ceil_div(form_.extents[loop], sides[loop] * lanes_along(loop)));
    const int64_t reduced_elements = product(std::span(form_.extents).subspan(form_.result_rank));
    const int64_t tiles = counts[inner];
    counts[inner] = ceil_div(tiles, ceil_div(kRunSteps, reduced_elements));
    const int64_t run = ceil_div(tiles, counts[inner]);
    const Value tiles_in_line = from_table(tiles);
    const Value tiles_in_run = from_table(run);
    std::vector<Value> runs;
    for (const int64_t count : counts) runs.push_back(from_table(count));

    share(product(counts), [&](Value number) {
      Counters tile = delinearize(number, runs);
      const Value first = tile[inner] * tiles_in_run;
      loop(first, min(first + tiles_in_run, tiles_in_line), run, [&](Value along) {
        tile[inner] = along;
        compute(places_in(tile, sides));
      });
    });
  }

  std::vector<Counters> places_in(const Counters& tile, const Dims& sides) {
    std::vector<Counters> all_counters;
    for (int64_t member = 0; member < product(sides); ++member) {
      const Indices within = kernel::delinearize(Index(member), sides);
      Counters& counters = all_counters.emplace_back();
      for (size_t loop = 0; loop < sides.size(); ++loop) {
        const int lanes = lanes_along(loop);
        const Value start = (tile[loop] * sides[loop] + within[loop].constant()) * lanes;
        counters.push_back(sides[loop] * lanes == 1 ? start : min(start, extents_[loop] - lanes));
      }
    }
    return all_counters;
  }

  void compute(const std::vector<Counters>& all_counters) {
    std::vector<Numbers> reduced;
    if (form_.reduction != nullptr) reduced = reduce_at(all_counters);
    const Instruction& root = *fused_.root();
    for (size_t i = 0; i < all_counters.size(); ++i) {
      Elemental values = values_at(all_counters[i]);
      if (form_.reduction != nullptr) values.bind(*form_.reduction, reduced[i]);
      Value position = all_counters[i][0];
      for (size_t loop = 1; loop < form_.result_rank; ++loop)
        position = position * extents_[loop] + all_counters[i][loop];
      store_all(outputs_, as_index(position) + builder_.lane(lanes_along(form_.result_rank - 1)),
                values.all_at(root, origin_of(root)));
    }
  }

  std::vector<Numbers> reduce_at(const std::vector<Counters>& all_counters) {
    const bool lanes_share_reduction = vectors_.loop >= form_.result_rank;
    Elemental shared = values_at(all_counters[0]);
    const Reduction merger(shared, *form_.reduction);
    const auto new_totals = [&](const Numbers& initial) {
      std::vector<kernel::NumberVariables> totals;
      for (size_t i = 0; i < all_counters.size(); ++i) totals.emplace_back(initial, vectors_.lanes);
      return totals;
    };
    const auto totals =
        new_totals(lanes_share_reduction ? merger.lane_initial() : merger.initial());
    const auto block = merger.sums_floats() ? new_totals(merger.lane_initial()) : totals;
    const kernel::Variable terms(integer(0), 1);
    const auto end_block = [&] {
      for (size_t i = 0; i < totals.size(); ++i) {
        totals[i].set(merger.combine(totals[i].get(), block[i].get()));
        block[i].set(merger.lane_initial());
      }
    };
    for_each_reduced({}, [&](const Counters& reduced_index, Value is_new) {
      for (size_t i = 0; i < all_counters.size(); ++i) {
        Counters counters = all_counters[i];
        counters.insert(counters.end(), reduced_index.begin(), reduced_index.end());
        Elemental values = values_at(counters);
        const Reduction reduction(values, *form_.reduction);
        const Numbers before = block[i].get();
        block[i].set(select(is_new,
                            reduction.accumulate(before, origin_of(*form_.reduction),
                                                 Indices(reduction.reduced_dims().size())),
                            before));
      }
      if (!merger.sums_floats()) return;
      terms.set(terms.get() + 1);
      builder_.when((terms.get() & (Reduction::kTermsInBlock - 1)) == 0,
                    1.0 / Reduction::kTermsInBlock, end_block);
    });
    if (merger.sums_floats()) end_block();
    std::vector<Numbers> results;
    for (const kernel::NumberVariables& total : totals)
      results.push_back(
          merger.result(lanes_share_reduction ? merger.merge_lanes(total.get()) : total.get()));
    return results;
  }

  // The last vector of reduced elements overlaps the one before. `is_new` marks the lanes that
  // count.
  void for_each_reduced(const Counters& outer,
                        const std::function<void(const Counters&, Value is_new)>& body) {
    const size_t number = form_.result_rank + outer.size();
    if (number == form_.extents.size()) return body(outer, builder_.boolean(true));
    const auto extended = [&](Value counter) {
      Counters reduced_index = outer;
      reduced_index.push_back(counter);
      return reduced_index;
    };
    const int lanes = lanes_along(number);
    const Value extent = extents_[number];
    loop(integer(0), extent / lanes, form_.extents[number] / lanes,
         [&](Value step) { for_each_reduced(extended(step * lanes), body); });
    if (lanes > 1) {
      body(extended(extent - lanes),
           evaluate(builder_, builder_.lane(lanes)) >= lanes - (extent & (lanes - 1)));
    }
  }

  // All that depends on the counters is bound to its value, so any index will do.
  static Indices origin_of(const Instruction& instruction) {
    return Indices(fusion::result_dims(instruction).size());
  }

  Elemental values_at(const Counters& counters) {
    Elemental values(builder_);
    for (const auto& [constant, number] : constants_) values.bind(*constant, Numbers{number});
    for (size_t i = 0; i < form_.accesses.size(); ++i) {
      const StridedForm::Access& access = form_.accesses[i];
      if (std::ranges::all_of(std::span(access.strides).subspan(counters.size()),
                              [](int64_t stride) { return stride == 0; })) {
        values.bind(*access.leaf, Numbers{fetch(*access.leaf, steps_[i], counters)});
      }
    }
    return values;
  }

  Number fetch(const Instruction& leaf, const Steps& steps, const Counters& counters) {
    Value position = steps.offset;
    for (size_t loop = 0; loop < counters.size(); ++loop) {
      if (steps.strides[loop].constant_bits() != 0)
        position = position + counters[loop] * steps.strides[loop];
    }
    const Value stride = steps.strides[vectors_.loop];
    const int lanes = stride.constant_bits() == 0 ? 1 : vectors_.lanes;
    const Index lane = builder_.lane(lanes);
    if (leaf.opcode == Opcode::kIota) {
      return convert(Number{DType::kS32, position + evaluate(builder_, lane) * stride},
                     leaf.shape.dtype);
    }
    const Array& array =
        inputs_[(leaf.opcode == Opcode::kSlice ? *leaf.operand(0) : leaf).attributes.index];
    if (lanes == 1 || stride.constant_bits() == 1)
      return array.read(builder_, as_index(position) + lane);
    std::vector<Value> real;
    std::vector<Value> imaginary;
    for (int i = 0; i < lanes; ++i) {
      const Number element = array.read(builder_, as_index(position + stride * i));
      real.push_back(element.value);
      imaginary.push_back(element.imaginary);
    }
    return {array.dtype, make_vector(real),
            is_complex(array.dtype) ? make_vector(imaginary) : Value()};
  }

  const hlo::Computation& fused_;
  const StridedForm& form_;
  const Vectors vectors_;
  Builder builder_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  kernel::Buffer table_;
  std::vector<int32_t> sizes_;  // what the table holds
  std::vector<std::pair<const Instruction*, Number>> constants_;
  std::vector<Value> extents_;
  std::vector<Steps> steps_;  // for each access
};

bool is_in_single_op_program(const Instruction& fusion) {
  const hlo::Module& module = *fusion.parent()->parent();
  const hlo::Computation& entry = *module.entry();
  if (fusion.parent() != &entry || !module.aliases.empty() || !module.donors.empty()) return false;
  // This keeps a large program from being searched for each of its fusions.
  constexpr int kMaxInstructions = 400;
  if (entry.id_bound() > kMaxInstructions) return false;
  int64_t fusions = 0;
  for (const Instruction* each : entry.post_order()) {
    if (is_control_flow(*each)) return false;
    fusions += each->opcode == Opcode::kFusion;
  }
  return fusions <= kMaxFusions;
}

struct Likeness {
  uint64_t ops = 0;
  uint64_t sizes = 0;  // and offsets
  bool is_brief = true;
};

Likeness likeness_of(const Instruction& fusion) {
  Likeness likeness;
  for (const Instruction* each : fusion.called[0]->post_order()) {
    likeness.ops = hash_combine(hash_combine(likeness.ops, static_cast<uint64_t>(each->opcode)),
                                static_cast<uint64_t>(each->shape.dtype));
    for (const int64_t size : each->shape.dims) likeness.sizes = hash_combine(likeness.sizes, size);
    for (const hlo::SliceDim& slice : each->attributes.slice)
      likeness.sizes = hash_combine(likeness.sizes, slice.start);
    if (each->opcode == Opcode::kDot)
      likeness.is_brief &= each->shape.element_count() * product(fusion::reduced_dims_of(*each)) <=
                           kMaxBriefProducts;
    else if (each->opcode != Opcode::kParameter)
      likeness.is_brief &= product(fusion::result_dims(*each)) <= kMaxBriefElements;
  }
  return likeness;
}

std::vector<Vectors> candidates(const StridedForm& form, const Target& target) {
  const int lanes = is_gpu(target) ? 1 : std::min(target.vector_bytes / 4, kMaxLanes);
  const size_t inner = form.result_rank - 1;
  std::vector<Vectors> all{{inner, form.extents[inner] >= lanes ? lanes : 1}};
  if (form.reduction != nullptr && lanes > 1 && form.extents.back() >= lanes) {
    Builder builder;
    Elemental values(builder);
    if (Reduction(values, *form.reduction).may_reorder())
      all.push_back({form.extents.size() - 1, lanes});
  }
  return all;
}

// The estimate knows nothing of the cache lines that wide steps waste.
double stride_penalty(const StridedForm& form, Vectors vectors) {
  constexpr int64_t kWidestCheapStride = 4;
  const auto is_wide = [&](const StridedForm::Access& access) {
    return std::abs(access.strides[vectors.loop]) > kWidestCheapStride;
  };
  return std::ranges::any_of(form.accesses, is_wide) ? 4 : 1;
}

}  // namespace

// Only outside loops, which would repeat what the general kernel loses, and where nothing is
// donated.
std::unordered_set<const Instruction*> fusions_in_crowds(const hlo::Module& module) {
  struct Crowd {
    std::vector<const Instruction*> fusions;
    std::unordered_set<uint64_t> sizes;
  };
  if (!module.aliases.empty() || !module.donors.empty()) return {};
  std::unordered_map<uint64_t, Crowd> by_ops;
  for (const Instruction* each : module.entry()->post_order()) {
    if (each->opcode != Opcode::kFusion) continue;
    const Likeness likeness = likeness_of(*each);
    if (!likeness.is_brief) continue;
    by_ops[likeness.ops].fusions.push_back(each);
    by_ops[likeness.ops].sizes.insert(likeness.sizes);
  }
  std::unordered_set<const Instruction*> members;
  for (const auto& [ops, crowd] : by_ops) {
    if (crowd.sizes.size() >= kSmallestCrowd)
      members.insert(crowd.fusions.begin(), crowd.fusions.end());
  }
  return members;
}

std::optional<FusionKernel> generate_dynamic_shape_kernel(const Instruction& fusion,
                                                          const Target& target, bool is_in_crowd) {
  if (fusion::is_block_fusion(fusion) || hlo::is_attention_fusion(fusion) ||
      !(is_in_single_op_program(fusion) || is_in_crowd)) {
    return std::nullopt;
  }
  const auto is_long = [](const Instruction* each) {
    return product(fusion::result_dims(*each)) >= kLongestArray - kMaxLanes;
  };
  const std::vector<Instruction*> fused = fusion.called[0]->post_order();
  // Each may need an argument.
  if (std::ssize(fused) > max_arguments(target) / 2 || std::ranges::any_of(fused, is_long))
    return std::nullopt;
  const std::optional<StridedForm> form = strided_form(*fusion.called[0]);
  if (!form) return std::nullopt;
  if (is_gpu(target) &&
      (product(form->extents) > kMaxGpuSteps ||
       product(std::span(form->extents).subspan(form->result_rank)) > kMaxGpuReduced)) {
    return std::nullopt;
  }
  std::optional<FusionKernel> best;
  double least = 0;
  for (const Vectors vectors : candidates(*form, target)) {
    FusionKernel kernel = Generator(fusion, *form, vectors, target).generate();
    const double cycles = kernel.launches[0].cycles * stride_penalty(*form, vectors);
    if (best && cycles >= least) continue;
    best = std::move(kernel);
    least = cycles;
  }
  if (is_gpu(target) || least <= kUnnoticedCycles) return best;
  if (least > kMaxCycles) return std::nullopt;
  const double own_cycles = generate_kernel(fusion, target).launches[0].cycles;
  return least <= kMaxSlowdown * own_cycles + kUnnoticedCycles ? best : std::nullopt;
}

}  // namespace jaxe::codegen
