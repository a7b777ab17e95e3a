// Attention of a few queries to a cache. Keys lie across the lanes, and each is read once for all
// queries. Tasks take turns at the steps of keys, and a second launch merges their softmaxes.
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

constexpr int64_t kMinKeysInPart = 128;

Value across_lanes(Value vector, Value (*combine)(Value, Value)) {
  for (int half = vector.lanes() / 2; half >= 1; half /= 2)
    vector = combine(take_lanes(vector, 0, half), take_lanes(vector, half, half));
  return vector;
}

// A task's state is a record for each query: the largest logit, the sum of the weights, and the
// sums of each product.
class DecodingEmitter {
 public:
  explicit DecodingEmitter(const AttentionContext& context)
      : context_(context),
        builder_(context.builder),
        attention_(context.attention),
        queries_(attention_.owned),
        tile_(tile_for(queries_, 32, context.target)),
        step_(tile_.columns()),
        parts_(parts_of_batch(context, ceil_div(attention_.streamed, kMinKeysInPart))) {
    for (const Attention::Product& product : attention_.products) {
      offsets_.push_back(record_);
      record_ += round_up(product.values.features, tile_of(product).columns());
    }
  }

  void emit() {
    const int64_t tasks = attention_.batches * parts_;
    if (parts_ == 1) {
      return builder_.task_loop(tasks, [&](const Index& batch) {
        state_ = builder_.allocate(DType::kF32, queries_ * record_);
        attend(batch, 0);
        merge(batch, 0);
      });
    }
    state_ = context_.scratch.allocate(builder_, DType::kF32, tasks * queries_ * record_).buffer;
    context_.launch.count = 2;
    if (context_.launch.number == 1) {
      return builder_.task_loop(attention_.batches,
                                [&](const Index& batch) { merge(batch, batch * parts_); });
    }
    builder_.task_loop(tasks, [&](const Index& task) {
      task_ = task;
      attend(task / parts_, task % parts_);
    });
  }

 private:
  static constexpr int64_t kMaximum = 0;
  static constexpr int64_t kSum = 1;
  static constexpr int64_t kCorrection = 2;  // of the last step
  static constexpr int64_t kHeader = 16;

  RegisterTile tile_of(const Attention::Product& product) const {
    return tile_for(queries_, product.values.features, context_.target);
  }

  Index field(const Index& task, const Index& query, const Index& offset) const {
    return (task * queries_ + query) * record_ + offset;
  }
  Index field(const Index& query, const Index& offset) const { return field(task_, query, offset); }

  // The body gets the first of `rows` queries. Those past the end are computed, and not stored.
  void for_each_row_tile(int rows, const Builder::LoopBody& body) const {
    builder_.loop(ceil_div(queries_, rows), [&](const Index& number) { body(number * rows); });
  }
  Index real(const Index& query) const { return min(builder_, query, queries_ - 1); }
  void if_real(const Index& query, const Builder::LoopBody& body) const {
    builder_.when(within(builder_, query, below(queries_)).holds, 1,
                  [&] { body(narrow(builder_, query, below(queries_))); });
  }

  void attend(const Index& batch, const Index& part) {
    batch_ = batch;
    const Variable first(builder_.integer(DType::kS32, attention_.streamed), 1);
    const Variable end(builder_.integer(DType::kS32, 0), 1);
    builder_.loop(queries_, [&](const Index& query) {
      builder_.loop(record_, [&](const Index& offset) {
        store(state_, field(query, offset), builder_.real(DType::kF32, 0));
      });
      store(state_, field(query, kMaximum), minus_infinity(builder_));
      const StreamedRange range = context_.range_of(batch, query);
      first.set(min(first.get(), range.first));
      end.set(max(end.get(), range.end));
    });
    // What one part has seen is enough for all. If none has, each goes through its other steps.
    const auto can_stop = [&] {
      const Variable all(builder_.boolean(true), 1);
      builder_.loop(queries_, [&](const Index& query) {
        all.set(all.get() & context_.can_skip(load(builder_, state_, field(query, kMaximum))));
      });
      return all.get();
    };
    const int64_t round = step_ * parts_;
    const int64_t rounds = ceil_div(attention_.streamed, round);
    context_.stream(
        {first.get() / round, (end.get() + (round - 1)) / round}, rounds, can_stop,
        [&](const Index& from, const Index& to) {
          builder_.loop(from, to, rounds, [&](const Index& number) {
            const Index start = number * round + part * step_;
            builder_.when(within(builder_, start, below(attention_.streamed)).holds, 1,
                          [&] { emit_step(narrow(builder_, start, below(attention_.streamed))); });
          });
        });
  }

  Index in_step(const Index& query, const Index& vector) const {
    return query * step_ + vector * tile_.lanes + builder_.lane(tile_.lanes);
  }

  // A head's keys are short pieces of a cache, which the processor does not foresee.
  void prefetch(const Attention::Matrices& matrix, const Index& first) const {
    constexpr int kLanes = 16;
    if (matrix.is_transposed) return;
    builder_.loop(step_, [&](const Index& key) {
      builder_.prefetch_for([&] {
        for (int64_t feature = 0; feature < matrix.features; feature += kLanes)
          context_.read(matrix, batch_, first + key, builder_.lane(kLanes) + feature);
      });
    });
  }

  void emit_step(const Index& first) const {
    const Index next = first + step_ * parts_;
    std::vector<Buffer> scores;
    for (const Attention::Product& each : attention_.products) prefetch(each.values, first);
    for (const Attention::Scores& each : attention_.scores) {
      scores.push_back(find_scores(each, first));
      prefetch(each.streamed, next);
    }
    builder_.loop(queries_, [&](const Index& query) { take_softmax(scores, first, query); });
    for (size_t i = 0; i < attention_.products.size(); ++i) add_to_product(i, scores[0], first);
  }

  Buffer find_scores(const Attention::Scores& scores, const Index& first) const {
    const int64_t features = scores.streamed.features;
    const PackedTile keys =
        PackedTile::allocate(builder_, DType::kF32, features, step_, tile_.lanes);
    pack_transposed(builder_, keys, [&](const Index& feature, const Index& key) {
      return context_.read(scores.streamed, batch_, first + key, feature).value;
    });
    const Buffer result = builder_.allocate(DType::kF32, round_up(queries_, tile_.rows) * step_);
    for_each_row_tile(tile_.rows, [&](const Index& query) {
      const std::vector<Value> sums = multiply(
          builder_, tile_, features,
          [&](const Index& k, int row) {
            return context_.read(scores.owned, batch_, real(query + row), k).value;
          },
          [&](const Index& k, int vector) { return keys.load(builder_, k, in_step(0, vector)); });
      for (int i = 0; i < std::ssize(sums); ++i)
        store(result, in_step(query + i / tile_.vectors, i % tile_.vectors), sums[i]);
    });
    return result;
  }

  // The weights take the place of the first scores.
  void take_softmax(const std::vector<Buffer>& scores, const Index& first,
                    const Index& query) const {
    const Variable largest(minus_infinity(builder_), tile_.lanes);
    builder_.loop(tile_.vectors, [&](const Index& vector) {
      std::vector<Value> values;
      for (const Buffer& each : scores)
        values.push_back(load(builder_, each, in_step(query, vector)));
      const Index key = first + in_step(0, vector);
      const Value logits =
          select(within(builder_, key, below(attention_.streamed)).holds,
                 context_.evaluate(*attention_.logits, batch_, query, key, values).value,
                 minus_infinity(builder_));
      store(scores[0], in_step(query, vector), logits);
      largest.set(max(logits, largest.get()));
    });
    const RunningSoftmax softmax(load(builder_, state_, field(query, kMaximum)),
                                 across_lanes(largest.get(), kernel::max));
    const Variable sum(builder_.real(DType::kF32, 0), tile_.lanes);
    builder_.loop(tile_.vectors, [&](const Index& vector) {
      const Value weights = softmax.weight(load(builder_, scores[0], in_step(query, vector)));
      store(scores[0], in_step(query, vector), weights);
      sum.set(sum.get() + weights);
    });
    store(state_, field(query, kMaximum), softmax.maximum());
    store(state_, field(query, kCorrection), softmax.correction());
    store(state_, field(query, kSum),
          multiply_add(load(builder_, state_, field(query, kSum)), softmax.correction(),
                       across_lanes(sum.get(), [](Value a, Value b) { return a + b; })));
  }

  void add_to_product(size_t number, const Buffer& weights, const Index& first) const {
    const Attention::Product& product = attention_.products[number];
    const RegisterTile tile = tile_of(product);
    const Index count = min(builder_, step_, attention_.streamed - first);
    builder_.loop(ceil_div(product.values.features, tile.columns()), [&](const Index& column_tile) {
      const auto features = [&](int vector) {
        return column_tile * tile.columns() + vector * tile.lanes + builder_.lane(tile.lanes);
      };
      for_each_row_tile(tile.rows, [&](const Index& query) {
        const std::vector<Value> sums = multiply(
            builder_, tile, count,
            [&](const Index& k, int row) {
              return load(builder_, weights, real(query + row) * step_ + k);
            },
            [&](const Index& k, int vector) {
              const Index key = narrow(builder_, first + k, below(attention_.streamed));
              return context_.read(product.values, batch_, key, features(vector)).value;
            });
        for (int i = 0; i < std::ssize(sums); ++i) {
          if_real(query + i / tile.vectors, [&](const Index& row) {
            const Index position = field(row, offsets_[number] + features(i % tile.vectors));
            store(state_, position,
                  multiply_add(load(builder_, state_, position),
                               load(builder_, state_, field(row, kCorrection)), sums[i]));
          });
        }
      });
    });
  }

  void merge(const Index& batch, const Index& first_task) const {
    builder_.loop(queries_, [&](const Index& query) {
      const auto of_part = [&](const Index& part, const Index& offset) {
        return load(builder_, state_, field(first_task + part, query, offset));
      };
      const Variable largest(minus_infinity(builder_), 1);
      builder_.loop(parts_, [&](const Index& part) {
        largest.set(max(of_part(part, kMaximum), largest.get()));
      });
      const Value maximum = largest.get();
      const Buffer factors = builder_.allocate(DType::kF32, parts_);
      builder_.loop(parts_, [&](const Index& part) {
        store(factors, part, RunningSoftmax(of_part(part, kMaximum), maximum).correction());
      });
      const auto put_sum = [&](size_t result, const Index& line, const Index& offset) {
        const Variable total(builder_.real(DType::kF32, 0), 1);
        builder_.loop(parts_, [&](const Index& part) {
          total.set(
              multiply_add(of_part(part, offset), load(builder_, factors, part), total.get()));
        });
        context_.outputs[result].store(
            line * queries_ + query,
            {DType::kF32, RunningSoftmax::final_sum(maximum, total.get())});
      };
      context_.outputs[0].store(batch * queries_ + query, {DType::kF32, maximum});
      put_sum(1, batch, kSum);
      for (size_t i = 0; i < offsets_.size(); ++i) {
        const Attention::Product& product = attention_.products[i];
        builder_.loop(product.values.features, [&](const Index& feature) {
          put_sum(product.result, batch * product.values.features + feature, offsets_[i] + feature);
        });
      }
    });
  }

  const AttentionContext& context_;
  Builder& builder_;
  const Attention& attention_;
  const int64_t queries_;
  const RegisterTile tile_;  // of scores
  const int64_t step_;
  const int64_t parts_;
  int64_t record_ = kHeader;
  std::vector<int64_t> offsets_;  // in a record, by product
  Buffer state_;

  // Of the task being emitted.
  Index batch_;
  Index task_;  // its place in the state
};

}  // namespace

void emit_decoding(const AttentionContext& context) { DecodingEmitter(context).emit(); }

}  // namespace jaxe::codegen::cpu
