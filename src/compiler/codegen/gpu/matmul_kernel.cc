// Dots and convolutions, on tiles. A work-group keeps one tile of the sums in its registers, and
// goes through K in steps. An operand comes either in 2D blocks, which were prefetched some steps
// before, or through two buffers in local memory, with the next step on its way from global memory.
// Ops fused before the matmul run on that way. The sums leave through local memory too, so that the
// epilogue is one short loop over whole vectors.
#include "base/error.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/codegen/gpu/matmul_operands.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/tile/mma.h"
#include "compiler/tile/reduce.h"
#include "compiler/tile/staged.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;
using tile::Staged;
using tile::StagedLayout;
using tile::Tile;
using tile::TileVariable;

// The row and column of a tile, when tiles are numbered down bands of rows.
Indices tile_in_bands(Builder& builder, const Index& number, int64_t rows, int64_t columns,
                      int64_t band) {
  const auto in_bands_of = [&](int64_t height, const Index& within) {
    return Indices{within / (height * columns) * height + within % height,
                   within / height % columns};
  };
  band = std::min(band, rows);
  const int64_t whole = rows / band * band;
  if (whole == rows || columns == 1) return in_bands_of(columns == 1 ? 1 : band, number);
  const Indices early = in_bands_of(band, number);
  const Indices late = in_bands_of(rows - whole, number - whole * columns);
  const Value is_early = within(builder, number, below(whole * columns)).holds;
  return {select(is_early, early[0], late[0] + whole, below(rows)),
          select(is_early, early[1], late[1], below(columns))};
}

class MatmulEmitter {
 public:
  MatmulEmitter(const FusionContext& context, MatmulOperands& operands, const MatmulConfig& config)
      : context_(context),
        builder_(context.builder),
        operands_(operands),
        problem_(operands.problem()),
        config_(config),
        whole_steps_(config.whole_steps(problem_)),
        results_{problem_.batches, problem_.extents[0], problem_.extents[1]} {}

  void emit() {
    std::vector<std::function<void()>> launches;
    if (operands_.realigns()) launches.emplace_back([&] { operands_.emit_realignment(); });
    launches.emplace_back([&] { multiply_tiles(); });
    if (config_.k_splits > 1) {
      partial_sums_ = context_.scratch.allocate(builder_, config_.mma.accumulator,
                                                config_.k_splits * product(results_));
      launches.emplace_back([&] { add_partial_sums(); });
    }
    context_.launch.count = static_cast<int>(launches.size());
    launches[context_.launch.number]();
  }

 private:
  // One operand's way into the registers.
  struct Feed {
    std::optional<tile::Surface> surface;
    std::optional<Staged> staged;
  };

  void multiply_tiles() {
    const tile::MmaTiling& tiling = config_.tiling;
    prepare_work_group(builder_, config_.mma, tiling);
    if (config_.features.has(Feature::kLargeRegisters))
      builder_.use(Features::of({Feature::kLargeRegisters}));
    const int64_t rows = ceil_div(problem_.extents[0], tiling.size(0));
    const int64_t columns = ceil_div(problem_.extents[1], tiling.size(1));
    const Dims groups{problem_.batches, config_.k_splits, rows * columns};
    context_.parallel_for(product(groups), [&](const Index& number) {
      const Indices group = delinearize(number, groups);
      operands_.set_batch(batch_ = group[0]);
      split_ = group[1];
      const Indices tile = tile_in_bands(builder_, group[2], rows, columns, config_.band);
      corner_ = {tile[0] * tiling.size(0), tile[1] * tiling.size(1)};
      const TileVariable sums(
          Tile::filled(mma_acc(config_.mma, tiling), zero(builder_, config_.mma.accumulator)));
      builder_.scope([&] { accumulate(sums); });
      builder_.scope([&] { drain(sums.get()); });
    });
  }

  // The step that can pass the end of K comes first, so that the loop itself tests nothing.
  Index last_step() const { return split_ + config_.k_splits * whole_steps_; }
  Index whole_step(const Index& number) const { return split_ * whole_steps_ + number; }

  Indices origin(int operand, const Index& k) const {
    Indices index(2, k);
    index[operand] = corner_[operand];
    return index;
  }

  Tile fetch(int operand, const Index& step) const {
    const tile::Layout layout = config_.fetch_layout(problem_, operand);
    const int width = problem_.operands[operand].inner == operand ? layout.elements() : 1;
    const Indices first = origin(operand, step * config_.k_step);
    return load(builder_, layout, [&](const Indices& within_step) {
      // Lines past the edge repeat the last, and give sums that nothing stores.
      const Index own = first[operand] + within_step[operand];
      const Index k =
          first[k_dim(operand)] + min(builder_, within_step[k_dim(operand)], config_.k_step - 1);
      Indices index(2, k);
      index[operand] =
          min(builder_, own / width, ceil_div(problem_.extents[operand], width) - 1) * width +
          own % width;
      const DType dtype = config_.dtype(operand);
      return select(within(builder_, k, below(problem_.k)).holds,
                    convert(operands_.element(operand, index), dtype), zero(builder_, dtype));
    });
  }

  void prefetch(const std::array<Feed, 2>& feeds, const Index& whole_number) const {
    for (const int operand : {0, 1}) {
      if (!feeds[operand].surface) continue;
      tile::prefetch(builder_, *feeds[operand].surface,
                     origin(operand, whole_step(whole_number) * config_.k_step),
                     config_.step_dims(operand));
    }
  }

  Feed open_feed(int operand) const {
    if (config_.reads_blocks[operand]) return {operands_.surface(operand)};
    const DType dtype = config_.dtype(operand);
    const StagedLayout layout(config_.mma_layout(operand, config_.k_step),
                              problem_.operands[operand].inner, byte_width(dtype));
    const Staged staged(builder_, dtype, layout, config_.features, whole_steps_ > 0 ? 2 : 1);
    staged.store(fetch(operand, last_step()));
    return {.staged = staged};
  }

  void multiply_step(const std::array<Feed, 2>& feeds, const Index& trip,
                     const TileVariable& sums) const {
    const Index step = select(within(builder_, trip, {0, 0}).holds, last_step(),
                              whole_step(trip - 1), below(config_.k_splits * (whole_steps_ + 1)));
    Tile total = sums.get();
    for (int64_t k = 0; k < config_.k_step; k += config_.k_slice) {
      const auto slice = [&](int operand) {
        const Feed& feed = feeds[operand];
        const tile::Layout layout = config_.mma_layout(operand, config_.k_slice);
        if (feed.surface)
          return load(builder_, layout, *feed.surface, origin(operand, step * config_.k_step + k));
        Indices within_step(2);
        within_step[k_dim(operand)] = k;
        return feed.staged->buffer(trip % 2).load(layout, within_step);
      };
      const Tile a = slice(0);
      const Tile b = slice(1);
      if (k == 0 && whole_steps_ >= config_.prefetch_steps)
        prefetch(feeds, trip + config_.prefetch_steps - 1);
      total = dot(config_.mma, a, b, std::move(total));
    }
    sums.set(total);
  }

  void accumulate(const TileVariable& sums) const {
    const std::array feeds{open_feed(0), open_feed(1)};
    const bool is_staged = feeds[0].staged || feeds[1].staged;
    for (int64_t number = 0; number < std::min<int64_t>(config_.prefetch_steps - 1, whole_steps_);
         ++number)
      prefetch(feeds, number);
    if (is_staged) builder_.barrier();
    builder_.loop(whole_steps_ + 1, [&](const Index& trip) {
      // Nothing waits for these loads until the step has been multiplied.
      std::array<std::optional<Tile>, 2> next;
      for (const int operand : {0, 1}) {
        if (feeds[operand].staged && whole_steps_ > 0)
          next[operand] = fetch(operand, whole_step(min(builder_, trip, whole_steps_ - 1)));
      }
      const auto multiply = [&] { multiply_step(feeds, trip, sums); };
      // Sub-groups that stay in step find in the cache what the others have asked for.
      config_.features.has(Feature::kSplitBarrier)
          ? builder_.split_barrier(kernel::Fence::kNone, multiply)
          : multiply();
      for (const int operand : {0, 1}) {
        if (next[operand]) feeds[operand].staged->buffer(1 - trip % 2).store(*next[operand]);
      }
      if (is_staged) builder_.barrier();
    });
  }

  // In each round, every sub-group gives the rows of one instruction.
  void drain(const Tile& sums) const {
    const Mma& mma = config_.mma;
    const int64_t rows_each = config_.tiling.each[0];
    tile::MmaTiling one_round = config_.tiling;
    one_round.each[0] = mma.m;
    const tile::Layout layout = mma_acc(mma, one_round);
    const Staged staged(builder_, mma.accumulator,
                        StagedLayout(layout, 1, byte_width(mma.accumulator)), config_.features);
    const int width = operands_.epilogue_width();
    const Dims vectors{layout.dims[0], layout.dims[1] / width};
    builder_.loop(rows_each / mma.m, [&](const Index& round) {
      Tile chosen{layout, Numbers(sums.fragments.begin(),
                                  sums.fragments.begin() + layout.count(tile::Level::kFragment))};
      const int64_t across = std::ssize(chosen.fragments);
      for (int64_t i = across; i < std::ssize(sums.fragments); ++i) {
        Number& fragment = chosen.fragments[i % across];
        fragment = select(within(builder_, round, {i / across, i / across}).holds,
                          sums.fragments[i], fragment);
      }
      staged.store(chosen);
      builder_.barrier();
      for_each_in_group(builder_, product(vectors), [&](const Index& number) {
        const Indices at = delinearize(number, vectors);
        const Index lane = builder_.lane(width);
        when_below(builder_, corner_[0] + at[0] / mma.m * rows_each + round * mma.m + at[0] % mma.m,
                   problem_.extents[0], [&](const Index& row) {
                     when_below(builder_, corner_[1] / width + at[1], problem_.extents[1] / width,
                                [&](const Index& vector) {
                                  store_sums(row, vector * width + lane,
                                             staged.at({at[0], at[1] * width + lane}));
                                });
                   });
      });
      builder_.barrier();
    });
  }

  void store_sums(const Index& row, const Index& column, const Number& sums) const {
    if (config_.k_splits == 1) return operands_.emit_epilogue(row, column, sums);
    partial_sums_.store(
        split_ * product(results_) + linearize(Indices{batch_, row, column}, results_), sums);
  }

  // Several work-items share the splits of one result, where there are many.
  void add_partial_sums() const {
    constexpr int64_t kMinSplitsForEach = 8;
    const int64_t sharers =
        std::clamp<int64_t>(config_.k_splits / kMinSplitsForEach, 1, kGroupSide);
    const int64_t in_group = kGroupSize / sharers;
    const Index sharer = work_item(builder_) / in_group;
    const tile::Combiner add = [](const Numbers& a, const Numbers& b) {
      return Numbers{elementwise(hlo::Opcode::kAdd, {a[0], b[0]})};
    };
    context_.parallel_for(ceil_div(product(results_), in_group), [&](const Index& group) {
      const Index number = group * in_group + work_item(builder_) % in_group;
      const kernel::NumberVariables own({zero(builder_, partial_sums_.dtype)}, 1);
      builder_.loop(config_.k_splits / sharers, [&](const Index& turn) {
        own.set(
            add(own.get(), {partial_sums_.read(
                               builder_, (turn * sharers + sharer) * product(results_) + number)}));
      });
      const Number total = tile::all_reduce(own.get(), in_group, sharers, 0, add)[0];
      when_below(builder_, sharer, 1, [&](const Index&) {
        when_below(builder_, number, product(results_), [&](const Index& real) {
          const Indices result = delinearize(real, results_);
          operands_.set_batch(result[0]);
          operands_.emit_epilogue(result[1], result[2], total);
        });
      });
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  MatmulOperands& operands_;
  const MatmulProblem& problem_;
  const MatmulConfig& config_;
  const int64_t whole_steps_;
  const Dims results_;
  Array partial_sums_;

  // Of the work-group being emitted.
  Index batch_;
  Index split_;
  std::array<Index, 2> corner_;
};

}  // namespace

void emit_matmul(const FusionContext& context) {
  MatmulOperands operands(context);
  std::vector<MatmulConfig> configs = candidates(operands.problem(), context.target);
  if (context.options.edit_matmul_configs) context.options.edit_matmul_configs(configs);
  if (configs.empty()) internal("no config suits the matmul");
  const MatmulConfig first = configs.front();
  std::erase_if(configs, [&](const MatmulConfig& each) {
    return each.mma.builtin != first.mma.builtin || each.mma.a != first.mma.a ||
           each.k_step != first.k_step;
  });
  for (MatmulConfig& each : configs) each.k_splits = first.k_splits;
  MatmulEmitter(context, operands, context.launch.choose(configs)).emit();
}

}  // namespace jaxe::codegen::gpu
