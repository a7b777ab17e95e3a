// Attention. A task packs a few vectors of owned positions, and takes the streamed ones in steps
// whose scores stay in the first cache. Streamed matrices give scalars, and so need no packing.
#include "compiler/codegen/cpu/attention_steps.h"
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/packing.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

using fusion::Attention;
using kernel::below;
using kernel::Buffer;
using kernel::Variable;

constexpr int64_t kStep = 48;

int64_t step_for(const Attention& attention, const RegisterTile& tile) {
  return round_up(std::min(kStep, attention.streamed), tile.rows);
}

// The order of the sums follows from the step, and that of cross products from the width too.
std::vector<RegisterTile> variants(const AttentionContext& context) {
  constexpr size_t kMostTiles = 4;
  const Attention& attention = context.attention;
  std::vector<RegisterTile> tiles =
      tiles_for(attention.products[0].values.features, attention.owned, context.target);
  const RegisterTile first = tiles.front();
  std::erase_if(tiles, [&](const RegisterTile& tile) {
    return step_for(attention, tile) != step_for(attention, first) ||
           (!attention.cross_products.empty() && tile.vectors != first.vectors);
  });
  tiles.resize(std::min(tiles.size(), kMostTiles));
  return tiles;
}

class AttentionEmitter {
 public:
  explicit AttentionEmitter(const AttentionContext& context)
      : context_(context),
        builder_(context.builder),
        attention_(context.attention),
        tile_(context.launch.choose(variants(context))),
        width_(tile_.columns()),
        step_(step_for(attention_, tile_)),
        blocks_(ceil_div(attention_.owned, width_)) {}

  void emit() {
    if (attention_.cross_products.empty()) {
      return builder_.task_loop(attention_.batches * blocks_, [&](const Index& number) {
        emit_block(number / blocks_, number % blocks_);
      });
    }
    // All blocks of a batch add to the same cross products, so each task that has some needs its
    // own.
    const int64_t parts = parts_of_batch(context_, blocks_);
    for (const Attention::Product& product : attention_.cross_products) {
      const Array& result = context_.outputs[product.result];
      cross_sums_.push_back(parts == 1 ? result
                                       : context_.scratch.allocate(builder_, DType::kF32,
                                                                   parts * result.buffer.count));
    }
    context_.launch.count = parts == 1 ? 1 : 2;
    context_.launch.number == 0 ? emit_parts(parts) : add_parts(parts);
  }

 private:
  // Streamed positions.
  struct Step {
    Index first;
    Index count;
  };

  void for_each_vector(int64_t extent, int lanes,
                       const std::function<void(const VectorPosition&)>& body) const {
    builder_.loop(ceil_div(extent, lanes), [&](const Index& vector) {
      body(vector_position(builder_, vector, lanes, extent));
    });
  }

  void emit_parts(int64_t parts) {
    builder_.task_loop(parts * attention_.batches, [&](const Index& task) {
      cross_batch_ = task;
      for (size_t i = 0; i < cross_sums_.size(); ++i) {
        const int64_t size = attention_.streamed * attention_.cross_products[i].values.features;
        for_each_vector(size, tile_.lanes, [&](const VectorPosition& at) {
          cross_sums_[i].store(task * size + at.position, zero(builder_, DType::kF32), at.tail);
        });
      }
      const Index part = task / attention_.batches;
      builder_.loop(part * blocks_ / parts, (part + 1) * blocks_ / parts, ceil_div(blocks_, parts),
                    [&](const Index& number) { emit_block(task % attention_.batches, number); });
    });
  }

  void add_parts(int64_t parts) const {
    const int64_t rows = attention_.batches * attention_.streamed;
    builder_.task_loop(rows, [&](const Index& row) {
      for (size_t i = 0; i < cross_sums_.size(); ++i) {
        const Attention::Product& product = attention_.cross_products[i];
        const int64_t features = product.values.features;
        for_each_vector(features, tile_.lanes, [&](const VectorPosition& at) {
          const Variable total(builder_.real(DType::kF32, 0), tile_.lanes);
          builder_.loop(parts, [&](const Index& part) {
            const Index position = (part * rows + row) * features + at.position;
            total.set(total.get() + cross_sums_[i].read(builder_, position).value);
          });
          context_.outputs[product.result].store(row * features + at.position,
                                                 {DType::kF32, total.get()}, at.tail);
        });
      }
    });
  }

  Index in_line(const Index& line, const Index& vector) const {
    return line * width_ + vector * tile_.lanes + builder_.lane(tile_.lanes);
  }

  // The last tile of scores overlaps the one before, and may start before its step.
  Index in_step(const Index& position, const Index& vector) const {
    return in_line(position + tile_.rows, vector);
  }

  Index owned(const Index& vector) const { return first_owned_ + in_line(0, vector); }

  Buffer filled_lines(int64_t lines, Value value) const {
    const Buffer buffer = builder_.allocate(DType::kF32, lines * width_);
    builder_.loop(lines * tile_.vectors,
                  [&](const Index& vector) { store(buffer, in_line(0, vector), value); });
    return buffer;
  }

  void allocate_and_pack() {
    const Value nought = builder_.real(DType::kF32, 0);
    for (const Attention::Scores& scores : attention_.scores) {
      packed_.push_back(
          PackedTile::allocate(builder_, DType::kF32, scores.owned.features, width_, tile_.lanes));
      pack_transposed(builder_, packed_.back(), [&](const Index& feature, const Index& position) {
        return context_.read(scores.owned, batch_, first_owned_ + position, feature).value;
      });
    }
    for (const Attention::Product& product : attention_.products)
      totals_.push_back(filled_lines(round_up(product.values.features, tile_.rows), nought));
    const size_t weights =
        attention_.logits ? 1 : attention_.products.size() + attention_.cross_products.size();
    // Weights take the place of the scores.
    while (steps_.size() < std::max(attention_.scores.size(), weights))
      steps_.push_back(builder_.allocate(DType::kF32, (tile_.rows + step_ + kStep) * width_));
    if (!attention_.logits) return;
    maxima_ = filled_lines(1, minus_infinity(builder_));
    sums_ = filled_lines(1, nought);
    corrections_ = builder_.allocate(DType::kF32, width_);
  }

  void emit_block(const Index& batch, const Index& number) {
    batch_ = batch;
    first_owned_ = context_.alternate_ends(number, blocks_) * width_;
    owned_count_ = min(builder_, width_, attention_.owned - first_owned_);
    allocate_and_pack();
    const Variable first(builder_.integer(DType::kS32, attention_.streamed), 1);
    const Variable end(builder_.integer(DType::kS32, 0), 1);
    builder_.loop(0, owned_count_, width_, [&](const Index& each) {
      const StreamedRange range = context_.range_of(batch_, first_owned_ + each);
      first.set(min(first.get(), range.first));
      end.set(max(end.get(), range.end));
    });
    const auto can_stop = [&] {
      const Variable all(builder_.boolean(true), 1);
      builder_.loop(0, owned_count_, width_, [&](const Index& each) {
        all.set(all.get() & context_.can_skip(load(builder_, maxima_, each)));
      });
      return all.get();
    };
    context_.stream(
        {first.get(), end.get()}, attention_.streamed, can_stop,
        [&](const Index& from, const Index& to) {
          builder_.loop(
              0, (to - from + step_ - 1) / step_, ceil_div(attention_.streamed, step_),
              [&](const Index& trip) {
                const Index start = from + trip * step_;
                emit_step({narrow(builder_, start, below(attention_.streamed)),
                           narrow(builder_, min(builder_, to - start, step_), {1, step_})});
              });
        });
    store_results();
  }

  Index streamed(const Step& step, const Index& position) const {
    return narrow(builder_, step.first + position, below(attention_.streamed));
  }

  void for_each_row_tile(const Step& step, int rows, const Builder::LoopBody& body) const {
    builder_.loop(0, (step.count + rows - 1) / rows, ceil_div(step_, rows),
                  [&](const Index& number) { body(number * rows); });
  }

  void emit_step(const Step& step) const {
    for (size_t i = 0; i < attention_.scores.size(); ++i) find_scores(step, i);
    builder_.loop(tile_.vectors, [&](const Index& vector) {
      attention_.logits ? take_softmax(step, vector) : find_weights(step, vector);
    });
    for (size_t i = 0; i < attention_.products.size(); ++i) add_to_product(step, i);
    for (size_t i = 0; i < attention_.cross_products.size(); ++i) add_to_cross_product(step, i);
  }

  void find_scores(const Step& step, size_t number) const {
    const Attention::Matrices& matrices = attention_.scores[number].streamed;
    for_each_row_tile(step, tile_.rows, [&](const Index& offset) {
      const Index first = min(builder_, step.first + offset, attention_.streamed - tile_.rows);
      const std::vector<Value> sums = multiply(
          builder_, tile_, matrices.features,
          [&](const Index& k, int row) {
            return context_.read(matrices, batch_, first + row, k).value;
          },
          [&](const Index& k, int vector) {
            return packed_[number].load(builder_, k, in_line(0, vector));
          });
      const Index position = narrow(builder_, first - step.first, {1 - tile_.rows, step_ - 1});
      for (int i = 0; i < std::ssize(sums); ++i)
        store(steps_[number], in_step(position + i / tile_.vectors, i % tile_.vectors), sums[i]);
    });
  }

  // Replaces the scores by the values of these instructions.
  std::vector<Value> evaluate(const std::vector<const hlo::Instruction*>& instructions,
                              const Step& step, const Index& position, const Index& vector) const {
    std::vector<Value> scores;
    for (size_t i = 0; i < attention_.scores.size(); ++i)
      scores.push_back(load(builder_, steps_[i], in_step(position, vector)));
    std::vector<Value> values;
    for (const hlo::Instruction* each : instructions) {
      values.push_back(
          context_.evaluate(*each, batch_, owned(vector), streamed(step, position), scores).value);
      store(steps_[values.size() - 1], in_step(position, vector), values.back());
    }
    return values;
  }

  void find_weights(const Step& step, const Index& vector) const {
    std::vector<const hlo::Instruction*> weights;
    for (const auto* products : {&attention_.products, &attention_.cross_products}) {
      for (const Attention::Product& product : *products) weights.push_back(product.weights);
    }
    builder_.loop(0, step.count, step_,
                  [&](const Index& position) { evaluate(weights, step, position, vector); });
  }

  void take_softmax(const Step& step, const Index& vector) const {
    const Variable largest(minus_infinity(builder_), tile_.lanes);
    builder_.loop(0, step.count, step_, [&](const Index& position) {
      largest.set(max(evaluate({attention_.logits}, step, position, vector)[0], largest.get()));
    });
    const Index lanes = in_line(0, vector);
    const RunningSoftmax softmax(load(builder_, maxima_, lanes), largest.get());
    const Variable sum(builder_.real(DType::kF32, 0), tile_.lanes);
    builder_.loop(0, step.count, step_, [&](const Index& position) {
      const Value weight = softmax.weight(load(builder_, steps_[0], in_step(position, vector)));
      store(steps_[0], in_step(position, vector), weight);
      sum.set(sum.get() + weight);
    });
    store(maxima_, lanes, softmax.maximum());
    store(corrections_, lanes, softmax.correction());
    store(sums_, lanes,
          multiply_add(load(builder_, sums_, lanes), softmax.correction(), sum.get()));
  }

  void add_to_product(const Step& step, size_t number) const {
    const Attention::Matrices& values = attention_.products[number].values;
    const Buffer& weights = steps_[attention_.logits ? 0 : number];
    builder_.loop(ceil_div(values.features, tile_.rows), [&](const Index& row_tile) {
      const Index first = row_tile * tile_.rows;
      const std::vector<Value> sums = multiply(
          builder_, tile_, step.count,
          [&](const Index& k, int row) {
            const Index feature = min(builder_, first + row, values.features - 1);
            return context_.read(values, batch_, streamed(step, k), feature).value;
          },
          [&](const Index& k, int vector) { return load(builder_, weights, in_step(k, vector)); });
      for (int i = 0; i < std::ssize(sums); ++i) {
        const Index position = in_line(first + i / tile_.vectors, i % tile_.vectors);
        const Value total = load(builder_, totals_[number], position);
        store(totals_[number], position,
              attention_.logits
                  ? multiply_add(total, load(builder_, corrections_, in_line(0, i % tile_.vectors)),
                                 sums[i])
                  : total + sums[i]);
      }
    });
  }

  // Here the weights give the scalars, and the vectors lie along the features.
  void add_to_cross_product(const Step& step, size_t number) const {
    const Attention::Matrices& values = attention_.cross_products[number].values;
    const Buffer& weights = steps_[attention_.products.size() + number];
    const RegisterTile tile = tile_for(kStep, values.features, context_.target);
    const int64_t vectors = ceil_div(values.features, tile.lanes);
    for_each_row_tile(step, tile.rows, [&](const Index& offset) {
      builder_.loop(ceil_div(vectors, tile.vectors), [&](const Index& column_tile) {
        const Index first_vector = column_tile * tile.vectors;
        const std::vector<Value> sums = multiply(
            builder_, tile, owned_count_,
            [&](const Index& k, int row) {
              return load(builder_, weights, (offset + row + tile_.rows) * width_ + k);
            },
            [&](const Index& k, int vector) {
              const Index position = narrow(builder_, first_owned_ + k, below(attention_.owned));
              const Index feature =
                  (first_vector + vector) * tile.lanes + builder_.lane(tile.lanes);
              return context_.read(values, batch_, position, feature).value;
            });
        for (int i = 0; i < std::ssize(sums); ++i) {
          const Index row = offset + i / tile.vectors;
          const Index vector = first_vector + i % tile.vectors;
          const Value is_real = within(builder_, step.count - row, {1, step_}).holds &
                                within(builder_, vector, below(vectors)).holds;
          builder_.when(is_real, 1, [&] {
            const VectorPosition at = vector_position(
                builder_, narrow(builder_, vector, below(vectors)), tile.lanes, values.features);
            const Index position =
                (cross_batch_ * attention_.streamed + streamed(step, row)) * values.features +
                at.position;
            const Array& totals = cross_sums_[number];
            totals.store(position, {DType::kF32, totals.load(builder_, position).value + sums[i]},
                         at.tail);
          });
        }
      });
    });
  }

  void store_results() const {
    const int64_t vectors = ceil_div(attention_.owned, tile_.lanes);
    const Index first_vector = first_owned_ / tile_.lanes;
    bounded_loop(builder_, first_vector, tile_.vectors, vectors, [&](const Index& vector) {
      const VectorPosition at =
          vector_position(builder_, narrow(builder_, first_vector + vector, below(vectors)),
                          tile_.lanes, attention_.owned);
      const Value maximum =
          attention_.logits ? load(builder_, maxima_, in_line(0, vector)) : Value();
      const auto put = [&](size_t result, const Index& line, Value value) {
        context_.outputs[result].store(line * attention_.owned + at.position, {DType::kF32, value},
                                       at.tail);
      };
      const auto put_sum = [&](size_t result, const Index& line, Value sum) {
        put(result, line, attention_.logits ? RunningSoftmax::final_sum(maximum, sum) : sum);
      };
      if (attention_.logits) {
        put(0, batch_, maximum);
        put_sum(1, batch_, load(builder_, sums_, in_line(0, vector)));
      }
      for (size_t i = 0; i < totals_.size(); ++i) {
        const Attention::Product& product = attention_.products[i];
        builder_.loop(product.values.features, [&](const Index& feature) {
          put_sum(product.result, batch_ * product.values.features + feature,
                  load(builder_, totals_[i], in_line(feature, vector)));
        });
      }
    });
  }

  const AttentionContext& context_;
  Builder& builder_;
  const Attention& attention_;
  const RegisterTile tile_;
  const int64_t width_;  // of a block of owned positions
  const int64_t step_;
  const int64_t blocks_;
  std::vector<Array> cross_sums_;
  Index cross_batch_;

  // Of the block being emitted. Each line of a buffer has an element for each owned position.
  Index batch_;
  Index first_owned_;
  Index owned_count_;
  std::vector<PackedTile> packed_;
  std::vector<Buffer> steps_;
  std::vector<Buffer> totals_;
  Buffer maxima_;
  Buffer sums_;
  Buffer corrections_;
};

}  // namespace

void emit_attention(const AttentionContext& context) {
  context.attention.is_decoding() ? emit_decoding(context) : AttentionEmitter(context).emit();
}

}  // namespace jaxe::codegen::cpu
