// Attention, on tiles. The owned positions are the columns of every matmul. So the scores come out
// of one in the layout in which the next takes its weights, and no work-item needs another's.
#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "compiler/codegen/gpu/attention_config.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/tile/block_2d.h"
#include "compiler/tile/mma.h"
#include "compiler/tile/reduce.h"
#include "compiler/tile/staged.h"

namespace jaxe::codegen::gpu {
namespace {

using fusion::Attention;
using kernel::below;
using kernel::Variable;
using tile::Staged;
using tile::Tile;
using tile::TileVariable;

constexpr int64_t kLongestStoredRun = 8;

Number as_number(Value value) { return {value.scalar(), value}; }

tile::Combiner combiner_of(Value (*combine)(Value, Value)) {
  return [combine](const Numbers& a, const Numbers& b) {
    return Numbers{as_number(combine(a[0].value, b[0].value))};
  };
}

Tile map(const Tile& tile, const std::function<Value(Value)>& function) {
  return tile::map({&tile, 1}, [&](const Numbers& x) { return as_number(function(x[0].value)); });
}

class AttentionEmitter {
 public:
  AttentionEmitter(const AttentionContext& context, const AttentionConfig& config)
      : context_(context),
        builder_(context.builder),
        attention_(context.attention),
        config_(config),
        mma_(config.mma) {}

  void emit() {
    prepare_work_group(builder_, mma_, config_.tiling(config_.part));
    if (config_.features.has(Feature::kLargeRegisters))
      builder_.use(Features::of({Feature::kLargeRegisters}));
    const int64_t blocks = ceil_div(attention_.owned, config_.group_size());
    const Dims groups{attention_.batches, blocks, config_.shares};
    builder_.task_loop(product(groups), [&](const Index& number) {
      const Indices group = delinearize(number, groups);
      batch_ = group[0];
      share_ = group[2];
      const tile::Layout layout = mma_acc(mma_, config_.tiling(config_.part));
      owned_ = context_.alternate_ends(group[1], blocks) * config_.group_size() +
               layout.index(layout.holder(builder_))[1];
      emit_group();
    });
  }

 private:
  // A streamed matrix's way into the registers. Its rows are the matmul's.
  struct Feed {
    Attention::Matrices matrices;
    int streamed_dim;
    Index first_feature;
    Dims dims;  // of a step
    std::optional<tile::Surface> surface;
    std::optional<Staged> staged;

    Indices origin(const Index& position, const Index& feature) const {
      return streamed_dim == 0 ? Indices{position, feature} : Indices{feature, position};
    }
  };

  struct Scores {
    Feed feed;
    std::vector<Tile> owned;  // by slices
    std::optional<Staged> staged_owned;
  };

  struct Product {
    Feed feed;
    std::vector<TileVariable> totals;  // by slices
  };

  Feed open_feed(const Attention::Matrices& matrices, int streamed_dim, const Index& first_feature,
                 int64_t features) const {
    Feed feed{matrices, streamed_dim, first_feature, {features, features}};
    feed.dims[streamed_dim] = config_.step;
    if (config_.reads_blocks) {
      feed.surface = surface_of(context_, matrices, batch_);
    } else {
      feed.staged.emplace(builder_, mma_.a, config_.staged_step(feed.dims), config_.features);
    }
    return feed;
  }

  // Zero past the features and the positions that are summed over.
  Number read(const Attention::Matrices& matrices, const Index& position, const Index& feature,
              bool sums_positions) const {
    const Value is_inside = sums_positions
                                ? within(builder_, position, below(matrices.positions)).holds
                                : within(builder_, feature, below(matrices.features)).holds;
    return select(is_inside, convert(context_.read(matrices, batch_, position, feature), mma_.a),
                  zero(builder_, mma_.a));
  }

  // Brings a step into local memory, or the next one into the cache.
  void advance(const Feed& feed, const Index& first) const {
    if (feed.surface) {
      return tile::prefetch(builder_, *feed.surface,
                            feed.origin(first + config_.step, feed.first_feature), feed.dims);
    }
    const int width = static_cast<int>(
        std::clamp<int64_t>(std::bit_floor<uint64_t>(product(feed.dims) / config_.group_size()),
                            mma_.a_packing, 16 / byte_width(mma_.a)));
    feed.staged->store(load(
        builder_, tile::blocked(feed.dims, 1, config_.group_size(), width), [&](const Indices& at) {
          return read(feed.matrices, first + at[feed.streamed_dim],
                      feed.first_feature + at[1 - feed.streamed_dim], feed.streamed_dim == 1);
        }));
  }

  Tile take(const Feed& feed, const Index& first, const Index& offset, int64_t feature) const {
    Dims dims{config_.slice, config_.slice};
    dims[feed.streamed_dim] = config_.part;
    tile::Layout layout = mma_a(mma_, config_.tiling(dims[0]), dims[1]);
    if (feed.staged) return feed.staged->load(std::move(layout), feed.origin(offset, feature));
    return load(builder_, std::move(layout), *feed.surface,
                feed.origin(first + offset, feed.first_feature + feature));
  }

  Scores open_scores(const Attention::Scores& scores) const {
    const int64_t depth = config_.padded(scores.owned);
    Scores result{open_feed(scores.streamed, 0, 0, depth)};
    const auto owned = [&](int64_t first, int64_t count) {
      return load(builder_, config_.columns(count), [&](const Indices& at) {
        return read(scores.owned, min(builder_, owned_, attention_.owned - 1), first + at[0],
                    false);
      });
    };
    if (config_.holds_owned) {
      for (int64_t first = 0; first < depth; first += config_.slice)
        result.owned.push_back(owned(first, config_.slice));
      return result;
    }
    result.staged_owned.emplace(builder_, mma_.b, config_.staged_slice(), config_.features,
                                depth / config_.slice);
    for (int64_t first = 0; first < depth; first += config_.slice)
      result.staged_owned->buffer(first / config_.slice).store(owned(first, config_.slice));
    return result;
  }

  Tile zeros(int64_t rows) const {
    return Tile::filled(mma_acc(mma_, config_.tiling(rows)), zero(builder_, DType::kF32));
  }

  Product open_product(const Attention::Product& product) const {
    const int64_t share = config_.share_of(product.values);
    Product result{open_feed(product.values, 1, share_ * share, share)};
    for (int64_t first = 0; first < share; first += config_.slice)
      result.totals.emplace_back(zeros(config_.slice));
    return result;
  }

  // Of all work-items' values, and in a form that they are seen to agree on.
  Value agree(Value own, Value (*combine)(Value, Value)) const {
    const Variable result(like(own, 0), 1);
    builder_.scope([&] {
      const Numbers all = tile::all_reduce({as_number(own)}, 1, config_.group_size(),
                                           mma_.sub_group_size(), combiner_of(combine));
      const Array shared = Array::allocate(builder_, own.scalar(), 1, kernel::Space::kLocal);
      when_below(builder_, work_item(builder_), 1, [&](const Index&) { shared.store(0, all[0]); });
      builder_.barrier();
      result.set(shared.load(builder_, 0).value);
      builder_.barrier();
    });
    return result.get();
  }

  void emit_group() {
    StreamedRange range = context_.range_of(batch_, owned_);
    if (attention_.ranges) range = {agree(range.first, kernel::min), agree(range.end, kernel::max)};
    for (const Attention::Scores& each : attention_.scores) scores_.push_back(open_scores(each));
    for (const Attention::Product& each : attention_.products)
      products_.push_back(open_product(each));
    if (!config_.holds_owned) builder_.barrier();
    const Variable maximum(minus_infinity(builder_), 1);
    const Variable sum(builder_.real(DType::kF32, 0), 1);
    const auto can_stop = [&] {
      const Value is_done = context_.can_skip(maximum.get()) |
                            ~within(builder_, owned_, below(attention_.owned)).holds;
      return agree(select(is_done, 1, builder_.integer(DType::kS32, 0)), kernel::min) == 1;
    };
    const int64_t steps = ceil_div(attention_.streamed, config_.step);
    context_.stream({range.first / config_.step, (range.end + (config_.step - 1)) / config_.step},
                    steps, can_stop, [&](const Index& first, const Index& end) {
                      builder_.loop(first, end, steps, [&](const Index& step) {
                        emit_step(step * config_.step, maximum, sum);
                      });
                    });
    store_results(maximum.get(), sum.get());
  }

  void emit_step(const Index& first, const Variable& maximum, const Variable& sum) const {
    for (const Scores& each : scores_) advance(each.feed, first);
    for (const Product& each : products_) advance(each.feed, first);
    if (!config_.reads_blocks) builder_.barrier();
    builder_.loop(config_.step / config_.part, [&](const Index& part) {
      const Index offset = part * config_.part;
      std::vector<Tile> scores;
      for (const Scores& each : scores_) scores.push_back(multiply_scores(each, first, offset));
      Tile weights;
      Value correction;
      if (attention_.logits) {
        const Tile logits = evaluate(*attention_.logits, scores, first + offset,
                                     as_number(minus_infinity(builder_)));
        const RunningSoftmax softmax(maximum.get(), reduce_column(logits, kernel::max));
        weights = map(logits, [&](Value logit) { return softmax.weight(logit); });
        correction = softmax.correction();
        maximum.set(softmax.maximum());
        sum.set(multiply_add(sum.get(), correction,
                             reduce_column(weights, [](Value a, Value b) { return a + b; })));
      }
      for (size_t i = 0; i < products_.size(); ++i) {
        if (!attention_.logits) {
          weights = evaluate(*attention_.products[i].weights, scores, first + offset,
                             zero(builder_, attention_.dtype));
        }
        add_to_product(products_[i], weights, correction, first, offset);
      }
    });
    if (!config_.reads_blocks) builder_.barrier();
  }

  Tile multiply_scores(const Scores& scores, const Index& first, const Index& offset) const {
    Tile sums = zeros(config_.part);
    for (int64_t slice = 0; slice < scores.feed.dims[1] / config_.slice; ++slice) {
      const Tile owned =
          config_.holds_owned
              ? scores.owned[slice]
              : scores.staged_owned->buffer(slice).load(config_.columns(config_.slice));
      sums = dot(mma_, take(scores.feed, first, offset, slice * config_.slice), owned,
                 std::move(sums));
    }
    return sums;
  }

  Tile evaluate(const hlo::Instruction& instruction, const std::vector<Tile>& scores,
                const Index& first, const Number& past_the_end) const {
    size_t fragment = 0;
    return load(builder_, zeros(config_.part).layout, [&](const Indices& at) {
      std::vector<Value> values;
      for (const Tile& each : scores) values.push_back(each.fragments[fragment].value);
      ++fragment;
      const Index position = first + at[0];
      return select(within(builder_, position, below(attention_.streamed)).holds,
                    context_.evaluate(instruction, batch_, owned_, position, values), past_the_end);
    });
  }

  static Value reduce_column(const Tile& tile, Value (*combine)(Value, Value)) {
    const std::vector<tile::Element> registers = tile.registers();
    Value total;
    for (const tile::Element& each : registers) {
      const Value next = tile::gather({&each, 1}).value;
      total = total.is_set() ? combine(next, total) : next;
    }
    return total;
  }

  void add_to_product(const Product& product, const Tile& weights, Value correction,
                      const Index& first, const Index& offset) const {
    const Tile converted =
        tile::map({&weights, 1}, [&](const Numbers& x) { return convert(x[0], mma_.b); });
    const Tile columns = Tile::of(config_.columns(config_.part), converted.registers());
    for (int64_t slice = 0; slice < std::ssize(product.totals); ++slice) {
      Tile totals = product.totals[slice].get();
      if (correction.is_set())
        totals = map(totals, [&](Value total) { return total * correction; });
      product.totals[slice].set(dot(mma_, take(product.feed, first, offset, slice * config_.slice),
                                    columns, std::move(totals)));
    }
  }

  void store_results(Value maximum, Value sum) const {
    const auto finished = [&](Value total) {
      return attention_.logits ? RunningSoftmax::final_sum(maximum, total) : total;
    };
    when_below(builder_, owned_, attention_.owned, [&](const Index& owned) {
      when_below(builder_, share_, attention_.logits ? 1 : 0, [&](const Index&) {
        context_.outputs[0].store(batch_ * attention_.owned + owned, as_number(maximum));
        context_.outputs[1].store(batch_ * attention_.owned + owned, as_number(finished(sum)));
      });
      for (size_t i = 0; i < products_.size(); ++i) {
        const Attention::Product& product = attention_.products[i];
        std::vector<Value> totals;
        for (const TileVariable& slice : products_[i].totals) {
          for (const tile::Element& total : slice.get().registers())
            totals.push_back(finished(tile::gather({&total, 1}).value));
        }
        const int64_t features = product.values.features;
        const int64_t run = std::gcd(std::gcd(features, std::ssize(totals)), kLongestStoredRun);
        for (int64_t first = 0; first < std::ssize(totals); first += run) {
          when_below(builder_, (products_[i].feed.first_feature + first) / run, features / run,
                     [&](const Index& number) {
                       context_.store(product, batch_, number * run, owned,
                                      std::span(totals).subspan(first, run), finished(sum));
                     });
        }
      }
    });
  }

  const AttentionContext& context_;
  Builder& builder_;
  const Attention& attention_;
  const AttentionConfig& config_;
  const Mma& mma_;

  // Of the work-group being emitted.
  Index batch_;
  Index share_;
  Index owned_;  // by this work-item
  std::vector<Scores> scores_;
  std::vector<Product> products_;
};

}  // namespace

void emit_attention(const AttentionContext& context) {
  const std::vector<AttentionConfig> configs = variants(context);
  if (configs.empty()) internal("no config suits the attention");
  AttentionEmitter(context, context.launch.choose(configs)).emit();
}

}  // namespace jaxe::codegen::gpu
