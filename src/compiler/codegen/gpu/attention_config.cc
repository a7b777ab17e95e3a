#include "compiler/codegen/gpu/attention_config.h"

#include <algorithm>
#include <map>

#include "compiler/codegen/gpu/registers.h"

namespace jaxe::codegen::gpu {
namespace {

using fusion::Attention;

constexpr int64_t kMaxGroupSize = 128;
constexpr int64_t kMaxStep = 32;
constexpr int64_t kMaxShares = 8;
// In a part. More would take a compiler many seconds.
constexpr int64_t kMaxInstructions = 2048;

Mma instruction_for(DType dtype, const Target& target) {
  for (const Mma& mma : mma_table(target)) {
    if (mma.a == dtype && mma.b == dtype && !mma.is_tf32()) return mma;
  }
  return plain_multiply_add(DType::kF32);
}

bool allows_blocks(const AttentionContext& context, const AttentionConfig& config) {
  const Attention& attention = context.attention;
  const Target& target = context.target;
  const auto suits = [&](const Attention::Matrices& matrices) {
    const std::optional<tile::Surface> surface = surface_of(
        context, matrices, context.builder.indices().variable(kernel::below(attention.batches)));
    return surface && surface->allows_blocks();
  };
  return target.features.has(Feature::kBlock2d) && config.mma.sub_group_size() == 16 &&
         config.mma.a == attention.dtype &&
         suits_blocks(mma_a(config.mma, config.tiling(config.mma.m), config.mma.k), 1,
                      attention.dtype) &&
         std::ranges::all_of(attention.scores, suits, &Attention::Scores::streamed) &&
         std::ranges::all_of(attention.products, [&](const Attention::Product& product) {
           return product.values.is_transposed && suits(product.values);
         });
}

int64_t local_bytes_of(const AttentionConfig& config, const Attention& attention) {
  constexpr int64_t kBytesToCompareRanges = 8;
  int64_t elements = 0;
  for (const Attention::Scores& scores : attention.scores) {
    const int64_t depth = config.padded(scores.owned);
    if (!config.holds_owned) elements += config.staged_slice().size() * (depth / config.slice);
    if (!config.reads_blocks) elements += config.staged_step({config.step, depth}).size();
  }
  for (const Attention::Product& product : attention.products) {
    if (config.reads_blocks) break;
    elements += config.staged_step({config.share_of(product.values), config.step}).size();
  }
  return elements * byte_width(config.mma.a) + kBytesToCompareRanges * config.group_size();
}

// Fills in the features. Returns the time for one pair of positions, in instructions of a lane.
std::optional<double> complete(AttentionConfig& config, const Attention& attention,
                               const Target& target) {
  const Mma& mma = config.mma;
  const int64_t bytes = byte_width(mma.a);
  int64_t depth = 0;
  int64_t sums = 0;
  for (const Attention::Scores& scores : attention.scores) depth += config.padded(scores.owned);
  for (const Attention::Product& product : attention.products)
    sums += config.share_of(product.values);

  const int64_t holders = mma.kind == Mma::Kind::kPlain ? 1 : mma.n;
  const int64_t streamed_words = config.part * config.slice * bytes / 4 / holders;
  const int64_t registers =
      sums + (config.holds_owned ? depth : config.slice) * bytes / 4 +
      config.part * (std::ssize(attention.scores) + 1) +
      (mma.kind == Mma::Kind::kPlain ? streamed_words / 2 : 2 * streamed_words) +
      (mma.n == 8 ? 24 : 12);
  config.features = mma.features;
  const auto use = [&](bool is_wanted, Feature feature) {
    if (is_wanted && target.features.has(feature)) config.features.add(feature);
  };
  use(mma.kind != Mma::Kind::kPlain, Feature::kLocalBlockIo);
  use(mma.kind != Mma::Kind::kPlain && registers > kUsualRegisters, Feature::kLargeRegisters);
  const int64_t local_bytes = local_bytes_of(config, attention);
  const bool is_xmx = mma.kind == Mma::Kind::kXmx;
  if (registers > register_budget(config.features, target) ||
      local_bytes > target.local_memory_bytes || config.group_size() > target.max_work_group_size ||
      (!is_xmx && config.part > mma.m * 4 / (mma.kind == Mma::Kind::kPlain ? 1 : 4) &&
       (depth + sums) * config.part > kMaxInstructions)) {
    return std::nullopt;
  }

  constexpr double kSoftmaxInstructions = 12;
  constexpr double kLoadInstructions = 4;
  constexpr double kStepInstructions = 200;
  const double all = depth + sums;
  const double part = config.part;
  const double in_group = std::min(config.group_size(), round_up(attention.owned, mma.n));
  const double loads = (config.holds_owned ? 0 : depth * bytes / 4.0 / part) +
                       (config.reads_blocks ? 0.25 : 1) * all * bytes / 4 / in_group;
  const double time = all / mma.speed + kSoftmaxInstructions +
                      (attention.logits ? sums / part : 0) + kLoadInstructions * loads +
                      kStepInstructions / config.step;
  // Cores that get no work-group, and work-items that own nothing, are idle.
  const int64_t groups =
      attention.batches * ceil_div(attention.owned, config.group_size()) * config.shares;
  const double items = static_cast<double>(round_up(groups, target.compute_units)) *
                       static_cast<double>(std::max<int64_t>(config.group_size(), 64));
  // A core with room for one work-group waits at each of its barriers.
  const bool is_alone = 2 * local_bytes > target.local_memory_bytes && !config.reads_blocks;
  return time * items * (is_alone ? 1.1 : 1);
}

}  // namespace

std::optional<tile::Surface> surface_of(const AttentionContext& context,
                                        const Attention::Matrices& matrices, const Index& batch) {
  Dims dims{matrices.positions, matrices.features};
  Indices index = context.builder.indices().variables(dims);
  const auto source = context.source_of(matrices, batch, index[0], index[1]);
  if (!source) return std::nullopt;
  if (matrices.is_transposed) {
    std::swap(dims[0], dims[1]);
    std::swap(index[0], index[1]);
  }
  const Index first = context.source_of(matrices, batch, 0, 0).value().position;
  const int64_t pitch = stride_along(source->position, index[0]);
  if (source->position != first + index[0] * pitch + index[1]) return std::nullopt;
  return tile::Surface{source->array, first, dims, 1, pitch};
}

std::vector<AttentionConfig> variants(const AttentionContext& context) {
  const Attention& attention = context.attention;
  const Target& target = context.target;
  std::multimap<double, AttentionConfig> by_time;
  AttentionConfig config{instruction_for(attention.dtype, target)};
  const Mma& mma = config.mma;
  config.reads_blocks = allows_blocks(context, config);
  config.slice = mma.kind == Mma::Kind::kXmx && config.reads_blocks ? 2 * mma.k : mma.k;
  const int64_t least_part = std::max(mma.k, 8);
  for (config.shares = 1; config.shares <= kMaxShares; config.shares *= 2) {
    for (const bool holds_owned : {true, false}) {
      config.holds_owned = holds_owned;
      for (config.sub_groups = kMaxGroupSize / mma.n; config.sub_groups > 0;
           config.sub_groups /= 2) {
        for (config.step = kMaxStep; config.step >= least_part; config.step /= 2) {
          for (config.part = config.step; config.part >= least_part; config.part /= 2) {
            if (const std::optional<double> time = complete(config, attention, target))
              by_time.emplace(*time, config);
          }
        }
      }
    }
  }
  std::vector<AttentionConfig> configs;
  for (const auto& [time, each] : by_time) {
    if (each.part == by_time.begin()->second.part) configs.push_back(each);
  }
  return configs;
}

}  // namespace jaxe::codegen::gpu
