#include "compiler/codegen/gpu/matmul_config.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/codegen/gpu/registers.h"
#include "compiler/tile/block_2d.h"

namespace jaxe::codegen::gpu {
namespace {

// Round figures for one core of any GPU. They only rank configs.
constexpr double kVectorLanes = 128;
constexpr double kLocalBytesPerLane = 16;
constexpr double kCacheBytesPerClock = 48;
constexpr double kMemoryBytesPerClock = 12;
constexpr double kLoadClocks = 600;
constexpr double kPrefetchedLoadClocks = 200;
// Of a vector engine, for the barrier and the counters of a step.
constexpr double kStepClocks = 40;
constexpr double kLaunchClocks = 5000;

constexpr int64_t kMaxSubGroups = 32;
constexpr int64_t kMaxKSplits = 4096;
constexpr int64_t kCacheLineBytes = 64;
// A few steps must fit the first cache together.
constexpr int64_t kMaxStepBytes = 32 << 10;
constexpr int kPrefetchSteps = 2;
constexpr int64_t kBand = 4;

// Whether every value of `narrow` is one of `wide`.
bool holds(DType wide, DType narrow) {
  if (wide == narrow) return true;
  if (is_integer(wide))
    return is_integer(narrow) && bit_width(narrow) < 8 && is_signed(wide) == is_signed(narrow);
  // The one 8-bit format without a mantissa reaches into bfloat16's denormals.
  return wide == DType::kBF16 && is_float(narrow) && bit_width(narrow) <= 8 &&
         info(narrow).mantissa_bits > 0;
}

bool suits(const Mma& mma, const MatmulProblem& problem) {
  if (mma.builtin.empty() || mma.is_tf32())
    return mma.accumulator == problem.accumulator && (problem.allows_tf32 || !mma.is_tf32());
  // Integer sums wrap, so a wider one has the narrower one's bits.
  const bool sums_alike = is_integer(mma.accumulator) ? is_integer(problem.accumulator) &&
                                                            bit_width(problem.accumulator) <= 32
                                                      : mma.accumulator == problem.accumulator;
  return sums_alike && holds(mma.a, problem.operands[0].dtype) &&
         holds(mma.b, problem.operands[1].dtype);
}

// What a work-item brings of one operand in each step.
struct Fetch {
  int width = 1;
  int height = 1;
  int64_t vectors = 0;
};

Fetch fetch_of(const MatmulProblem& problem, const MatmulConfig& config, int operand) {
  const MatmulProblem::Operand& source = problem.operands[operand];
  const int64_t own = config.tiling.size(operand);
  const bool runs_along_k = source.inner == k_dim(operand);
  // Neighbours along K that share a word must meet in one work-item.
  const int height = runs_along_k ? 1 : operand == 0 ? config.mma.a_packing : config.mma.b_packing;
  const int64_t share = ceil_div(own * config.k_step, config.group_size() * height);
  const int64_t widest = 16 / std::max(byte_width(source.dtype), byte_width(config.dtype(operand)));
  const int64_t width =
      std::min<int64_t>({source.width, widest, share, runs_along_k ? config.k_step : own});
  return {static_cast<int>(width), height, share / width * height};
}

int64_t registers_needed(const MatmulProblem& problem, const MatmulConfig& config) {
  const Mma& mma = config.mma;
  const auto words = [](int64_t count, DType dtype) {
    return ceil_div(count * byte_width(dtype), 4);
  };
  const auto [rows, columns] = config.tiling.each;
  // A compiler copies 64-bit values that it takes from another lane.
  const int64_t copies = mma.kind == Mma::Kind::kBroadcast && byte_width(mma.a) > 4 ? 2 : 1;
  const int64_t holders_of_a = mma.kind == Mma::Kind::kPlain ? 1 : mma.n;
  const DType sum = byte_width(mma.accumulator) < 4 ? DType::kS32 : mma.accumulator;
  int64_t operands = copies * words(rows * config.k_slice / holders_of_a, mma.a) +
                     words(columns * config.k_slice / mma.n, mma.b);
  // While a sub-group multiplies one slice, its compiler loads the next.
  if (mma.kind != Mma::Kind::kPlain && config.k_step > config.k_slice) operands *= 2;
  // Values that all lanes share take twice as many registers where those are half as wide.
  const int64_t shared = mma.kind == Mma::Kind::kXmx && mma.n == 8 ? 12 : 0;
  int64_t total = words(rows * columns / mma.n, sum) + operands + shared;
  for (const int operand : {0, 1}) {
    if (config.reads_blocks[operand]) continue;
    const Fetch fetch = fetch_of(problem, config, operand);
    const int64_t for_address = problem.operands[operand].is_stored ? 2 : 4;
    total += fetch.vectors * (words(fetch.width, config.dtype(operand)) + for_address);
  }
  return total;
}

int64_t local_bytes_needed(const MatmulConfig& config) {
  int64_t operands = 0;
  for (const int operand : {0, 1}) {
    if (!config.reads_blocks[operand])
      operands +=
          2 * config.tiling.size(operand) * config.k_step * byte_width(config.dtype(operand));
  }
  const int64_t sums = config.tiling.sub_groups[0] * config.mma.m * config.tiling.size(1) *
                       byte_width(config.mma.accumulator);
  // Padding adds at most a quarter.
  return std::max(operands, sums) * 5 / 4;
}

int64_t threads_in_core(const MatmulConfig& config, const Target& target) {
  const int64_t threads = target.resident_work_items / kWorkItemsPerThread / target.compute_units;
  return std::max(config.tiling.sub_group_count(),
                  config.features.has(Feature::kLargeRegisters) ? threads / 2 : threads);
}

double estimated_clocks(const MatmulProblem& problem, const MatmulConfig& config,
                        const Target& target) {
  const Mma& mma = config.mma;
  const tile::MmaTiling& tiling = config.tiling;
  const double sub_groups = tiling.sub_group_count();
  const double width = target.sub_group_sizes.empty() ? mma.n : target.sub_group_sizes.front();
  const double engines = kVectorLanes / mma.n;
  const double sums = tiling.size(0) * tiling.size(1);
  const double results = problem.batches * problem.extents[0] * problem.extents[1];

  // What one step of one work-group asks of each unit of a core.
  const double arithmetic = sums * config.k_step / (kVectorLanes * mma.speed);
  double local = 0;
  double cache = 0;
  double addressing = sub_groups * kStepClocks / engines;
  double all_bytes = results * byte_width(problem.accumulator);
  for (const int operand : {0, 1}) {
    const MatmulProblem::Operand& source = problem.operands[operand];
    const double copies = operand == 0 && mma.kind == Mma::Kind::kPlain ? mma.n : 1;
    local += sub_groups * copies * tiling.each[operand] * config.k_step *
             byte_width(config.dtype(operand)) / (kLocalBytesPerLane * width);
    std::array<int64_t, 2> box{};
    box[operand] = std::min(tiling.size(operand), problem.extents[operand]);
    box[k_dim(operand)] = config.k_step;
    cache += box[1 - source.inner] *
             std::max(box[source.inner] * byte_width(source.dtype), kCacheLineBytes) /
             kCacheBytesPerClock;
    all_bytes += problem.batches * problem.extents[operand] * problem.k * byte_width(source.dtype);
    if (config.reads_blocks[operand]) continue;
    const double vectors = sub_groups * fetch_of(problem, config, operand).vectors;
    local += 2 * vectors;
    addressing +=
        vectors * (16 + (source.is_stored ? 0 : 24) + (source.is_aligned ? 0 : 32)) / engines;
  }
  const double busy = std::max({arithmetic, local, cache, addressing}) +
                      (arithmetic + local + cache + addressing) / 4;
  const double latency =
      config.reads_blocks[0] && config.reads_blocks[1] ? kPrefetchedLoadClocks : kLoadClocks;
  const double alone = std::max(latency, busy * std::max(1.0, 2 * engines / sub_groups));

  const int64_t groups = problem.batches * ceil_div(problem.extents[0], tiling.size(0)) *
                         ceil_div(problem.extents[1], tiling.size(1)) * config.k_splits;
  const int64_t in_core = ceil_div(groups, target.compute_units);
  const int64_t together =
      std::min({in_core, threads_in_core(config, target) / tiling.sub_group_count(),
                2 * target.local_memory_bytes / local_bytes_needed(config)});
  const double steps = config.whole_steps(problem) + 1;
  const double epilogue = sums / 16;
  const double computing =
      std::max(in_core * (steps * busy + epilogue),
               ceil_div(in_core, together) * (steps * alone + epilogue + kLoadClocks));
  const double bandwidth = kMemoryBytesPerClock * target.compute_units;
  // Only many threads have enough loads under way to get all of the bandwidth.
  const double occupancy =
      std::min(1.0, groups * sub_groups / (threads_in_core(config, target) * target.compute_units));
  double clocks =
      std::max(computing, all_bytes / bandwidth * (1.5 - occupancy / 2)) + computing / 8;
  if (config.k_splits > 1)
    clocks +=
        kLaunchClocks + config.k_splits * 2 * results * byte_width(mma.accumulator) / bandwidth;
  // In a loop, only one work-group of the usual kind can share a launch with its neighbours.
  const bool can_share =
      groups == 1 && config.group_size() == kUsualGroupSize && mma.kind == Mma::Kind::kPlain;
  return clocks + (can_share ? 0 : kLaunchClocks / 4);
}

bool can_read_blocks(const MatmulProblem& problem, const MatmulConfig& config, int operand,
                     const Target& target) {
  const MatmulProblem::Operand& source = problem.operands[operand];
  return target.features.has(Feature::kBlock2d) && config.mma.sub_group_size() == 16 &&
         source.allows_blocks && source.dtype == config.dtype(operand) &&
         suits_blocks(config.mma_layout(operand, config.mma.k), source.inner, source.dtype);
}

// Fills in all but the split of K. Returns false if it does not fit the target.
bool complete(MatmulConfig& config, const MatmulProblem& problem, const Target& target) {
  const bool reads_any = config.reads_blocks[0] || config.reads_blocks[1];
  const auto offered = [&](bool wanted, Feature feature) {
    return wanted && target.features.has(feature) ? Features::of({feature}) : Features();
  };
  // A 2D block is best a cache line wide, which XMX has the registers for.
  const bool is_xmx = config.mma.kind == Mma::Kind::kXmx;
  config.k_slice =
      reads_any && is_xmx ? std::min<int64_t>(config.k_step, 2 * config.mma.k) : config.mma.k;
  config.prefetch_steps = reads_any ? kPrefetchSteps : 0;
  config.band = kBand;
  const int64_t registers = registers_needed(problem, config);
  const bool has_sub_groups = config.mma.kind != Mma::Kind::kPlain;
  config.features =
      config.mma.features | offered(reads_any, Feature::kBlock2d) |
      offered(has_sub_groups, Feature::kLocalBlockIo) |
      offered(
          config.reads_blocks[0] && config.reads_blocks[1] && config.tiling.sub_group_count() > 1,
          Feature::kSplitBarrier) |
      offered(has_sub_groups && registers > kUsualRegisters, Feature::kLargeRegisters);
  int64_t step_bytes = 0;
  for (const int operand : {0, 1}) {
    const MatmulProblem::Operand& source = problem.operands[operand];
    step_bytes += config.tiling.size(operand) * config.k_step * byte_width(config.dtype(operand));
    // A step takes at least half of a cache line, as far as 16 elements do.
    const int64_t shortest =
        std::min<int64_t>({kCacheLineBytes / 2 / byte_width(source.dtype), 16, problem.k});
    if (source.inner == k_dim(operand) && config.k_step < shortest) return false;
  }
  return step_bytes <= kMaxStepBytes && registers <= register_budget(config.features, target) &&
         config.group_size() <= target.max_work_group_size &&
         local_bytes_needed(config) <= target.local_memory_bytes;
}

std::vector<tile::MmaTiling> tilings_for(const Mma& mma, const MatmulProblem& problem) {
  // Multiply-adds are slow enough that 64 sums in a work-item hide the loads, and with more a
  // compiler's order of them may spill.
  const int64_t max_rows = mma.kind == Mma::Kind::kXmx         ? 32
                           : mma.kind == Mma::Kind::kBroadcast ? 16
                                                               : 8;
  const int64_t max_across = mma.kind == Mma::Kind::kPlain ? 8 : 4;
  std::vector<tile::MmaTiling> tilings;
  for (int64_t rows = mma.m; rows <= max_rows; rows *= 2) {
    for (int64_t across = 1; across <= max_across; across *= 2) {
      for (int64_t down = 1; down <= kMaxSubGroups; down *= 2) {
        for (int64_t along = 1; down * along <= kMaxSubGroups; along *= 2) {
          const tile::MmaTiling tiling{{down, along}, {rows, across * mma.n}};
          const auto is_half_idle = [&](int dim) {
            return tiling.size(dim) >=
                   2 * std::max<int64_t>(problem.extents[dim], dim == 0 ? mma.m : mma.n);
          };
          const bool is_smallest_usual =
              rows == mma.m && across == 1 && down * along * mma.n == kUsualGroupSize;
          if (is_smallest_usual || !(is_half_idle(0) || is_half_idle(1))) tilings.push_back(tiling);
        }
      }
    }
  }
  return tilings;
}

}  // namespace

Dims MatmulConfig::step_dims(int operand) const {
  return operand == 0 ? Dims{tiling.size(0), k_step} : Dims{k_step, tiling.size(1)};
}

tile::Layout MatmulConfig::mma_layout(int operand, int64_t k) const {
  return (operand == 0 ? tile::mma_a : tile::mma_b)(mma, tiling, k);
}

tile::Layout MatmulConfig::fetch_layout(const MatmulProblem& problem, int operand) const {
  const Fetch fetch = fetch_of(problem, *this, operand);
  return tile::blocked(step_dims(operand), problem.operands[operand].inner, group_size(),
                       fetch.width, fetch.height);
}

std::vector<MatmulConfig> candidates(const MatmulProblem& problem, const Target& target) {
  std::vector<Mma> instructions = mma_table(target);
  instructions.push_back(plain_multiply_add(problem.accumulator));
  std::vector<std::pair<double, MatmulConfig>> ranked;
  for (const Mma& mma : instructions) {
    if (!suits(mma, problem)) continue;
    for (const tile::MmaTiling& tiling : tilings_for(mma, problem)) {
      MatmulConfig config{mma, tiling};
      for (const int operand : {0, 1})
        config.reads_blocks[operand] = can_read_blocks(problem, config, operand, target);
      for (config.k_step = mma.k; config.k_step <= std::max(4 * mma.k, 16); config.k_step *= 2) {
        if (config.k_step >= 2 * std::max<int64_t>(problem.k, mma.k) ||
            !complete(config, problem, target))
          continue;
        std::pair best{std::numeric_limits<double>::infinity(), config};
        for (MatmulConfig split = config; split.k_splits <= kMaxKSplits; split.k_splits *= 2) {
          if (split.k_splits > 1 && split.whole_steps(problem) == 0) break;
          if (const double clocks = estimated_clocks(problem, split, target); clocks < best.first)
            best = {clocks, split};
        }
        ranked.push_back(best);
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, MatmulConfig>::first);
  std::vector<MatmulConfig> configs;
  for (const auto& [clocks, config] : ranked) configs.push_back(config);
  return configs;
}

}  // namespace jaxe::codegen::gpu
