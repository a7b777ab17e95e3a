// Attention of a few queries to a cache. Work-groups take turns at the steps of keys, and a second
// launch merges their softmaxes. In a step each work-item first has a key, which it reads once for
// all queries, and then some features of some of the values.
#include <algorithm>
#include <numeric>

#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/tile/reduce.h"

namespace jaxe::codegen::gpu {
namespace {

using fusion::Attention;
using kernel::below;
using kernel::Buffer;
using kernel::Variable;
using Values = std::vector<Value>;

constexpr int64_t kMaxQueriesInGroup = 8;
constexpr int64_t kMaxTotals = 16;  // of a work-item
constexpr int64_t kKeyLanes = 8;

// A part's state is a record for each query: the largest logit, the sum of the weights, and the
// totals.
class DecodingEmitter {
 public:
  explicit DecodingEmitter(const AttentionContext& context)
      : context_(context),
        builder_(context.builder),
        attention_(context.attention),
        scores_(attention_.scores[0]),
        product_(attention_.products[0]),
        features_(product_.values.features),
        tiles_(ceil_div(attention_.owned, kMaxQueriesInGroup)),
        queries_(ceil_div(attention_.owned, tiles_)),
        parts_(std::min(ceil_div(attention_.streamed, kGroupSize),
                        ceil_div(groups_to_fill(context.target), attention_.batches * tiles_))),
        lanes_(static_cast<int>(std::gcd(features_, queries_ * 4 <= kMaxTotals ? 4 : 2))),
        across_(power_of_two_above(features_ / lanes_)),
        state_(context.scratch
                   .allocate(builder_, DType::kF32,
                             attention_.batches * attention_.owned * parts_ * (kTotals + features_))
                   .buffer) {}

  void emit() {
    context_.launch.count = 2;
    const int64_t results = attention_.batches * attention_.owned * features_;
    if (context_.launch.number == 1) {
      return builder_.task_loop(ceil_div(results, kGroupSize), [&](const Index& group) {
        when_below(builder_, group * kGroupSize + work_item(builder_), results,
                   [&](const Index& item) { merge_parts(item / features_, item % features_); });
      });
    }
    const Dims groups{attention_.batches, parts_, tiles_};
    builder_.task_loop(product(groups), [&](const Index& number) {
      const Indices group = delinearize(number, groups);
      batch_ = group[0];
      part_ = group[1];
      first_query_ = group[2] * queries_;
      attend();
    });
  }

 private:
  static constexpr int64_t kMaximum = 0;
  static constexpr int64_t kSum = 1;
  static constexpr int64_t kTotals = 2;

  struct Running {
    Variable maximum;
    Variable sum;  // of this work-item's keys
    Variable totals;
  };

  // A row is a query of a batch.
  Index field(const Index& row, const Index& part, const Index& offset) const {
    return (row * parts_ + part) * (kTotals + features_) + offset;
  }
  // Those past the end repeat the last.
  Index query(const Index& number) const {
    return min(builder_, first_query_ + number, attention_.owned - 1);
  }
  Value nothing() const { return builder_.real(DType::kF32, 0); }

  // Of each value by itself, among `count` work-items that are `spacing` apart.
  Values all_reduce(const Values& own, int64_t spacing, int64_t count,
                    Value (*combine)(Value, Value)) const {
    Numbers numbers;
    for (const Value each : own) numbers.push_back({each.scalar(), each});
    const kernel::NumberVariables result(numbers, 1);
    builder_.scope([&] {
      result.set(tile::all_reduce(numbers, spacing, count, usual_sub_group(context_.target),
                                  [&](Numbers a, const Numbers& b) {
                                    for (size_t i = 0; i < a.size(); ++i)
                                      a[i].value = combine(a[i].value, b[i].value);
                                    return a;
                                  }));
    });
    Values values;
    for (const Number& each : result.get()) values.push_back(each.value);
    return values;
  }

  // For each query. A key past the end has minus infinity.
  Values logits_at(const Index& key) const {
    const int64_t depth = scores_.owned.features;
    const int lanes = static_cast<int>(std::gcd(depth, kKeyLanes));
    std::vector<Variable> sums;
    for (int64_t i = 0; i < queries_; ++i) sums.emplace_back(nothing(), 1);
    builder_.loop(depth / lanes, [&](const Index& vector) {
      const Index feature = vector * lanes + builder_.lane(lanes);
      const Value keys = context_.read(scores_.streamed, batch_, key, feature).value;
      for (int64_t i = 0; i < queries_; ++i) {
        const Value own = load(builder_, staged_queries_, feature + i * depth);
        Value sum = take_lanes(keys, 0) * take_lanes(own, 0);
        for (int lane = 1; lane < lanes; ++lane)
          sum = multiply_add(take_lanes(keys, lane), take_lanes(own, lane), sum);
        sums[i].set(sums[i].get() + sum);
      }
    });
    Values logits;
    for (int64_t i = 0; i < queries_; ++i) {
      const Value score = sums[i].get();
      logits.push_back(
          select(within(builder_, key, below(attention_.streamed)).holds,
                 context_.evaluate(*attention_.logits, batch_, query(i), key, {&score, 1}).value,
                 minus_infinity(builder_)));
    }
    return logits;
  }

  // A part may see no unmasked key, so each tries the first of every query. If those are usual, all
  // that is masked has no weight.
  StreamedRange keys_that_count() const {
    const StreamedRange all{builder_.integer(DType::kS32, 0),
                            builder_.integer(DType::kS32, attention_.streamed)};
    if (!attention_.threshold) return all;
    const Buffer verdicts = builder_.allocate(DType::kS32, queries_, kernel::Space::kLocal);
    when_below(builder_, work_item(builder_), queries_, [&](const Index& own) {
      const Value first = context_.range_of(batch_, query(own)).first;
      const Values logits = logits_at(builder_.index_of(first, {0, attention_.streamed}));
      Value logit = logits[0];
      for (int64_t i = 1; i < queries_; ++i)
        logit = select(evaluate(builder_, own) == i, logits[i], logit);
      store(verdicts, own, convert(context_.can_skip(logit), DType::kS32));
    });
    builder_.barrier();
    StreamedRange range{all.end, all.first};
    for (int64_t i = 0; i < queries_; ++i) {
      const StreamedRange own = context_.range_of(batch_, query(i));
      const Value skips = load(builder_, verdicts, i) != 0;
      range = {min(range.first, select(skips, own.first, all.first)),
               max(range.end, select(skips, own.end, all.end))};
    }
    return range;
  }

  void attend() {
    const int64_t depth = scores_.owned.features;
    staged_queries_ = builder_.allocate(DType::kF32, queries_ * depth, kernel::Space::kLocal);
    weights_ = builder_.allocate(DType::kF32, queries_ * kGroupSize, kernel::Space::kLocal);
    for_each_in_group(builder_, queries_ * depth, [&](const Index& i) {
      store(staged_queries_, i,
            context_.read(scores_.owned, batch_, query(i / depth), i % depth).value);
    });
    builder_.barrier();
    const StreamedRange range = keys_that_count();
    std::vector<Running> running;
    for (int64_t i = 0; i < queries_; ++i)
      running.push_back({{minus_infinity(builder_), 1}, {nothing(), 1}, {nothing(), lanes_}});
    const int64_t round = kGroupSize * parts_;
    const int64_t rounds = ceil_div(attention_.streamed, round);
    builder_.loop(builder_.index_of(range.first / round, {0, rounds}), rounds, rounds,
                  [&](const Index& number) {
                    const Index first = number * round + part_ * kGroupSize;
                    const Value start = convert(evaluate(builder_, first), DType::kS32);
                    builder_.leave_loop_if(start >= range.end);
                    builder_.when(start + kGroupSize > range.first, 1,
                                  [&] { emit_step(first, running); });
                  });
    for (int64_t i = 0; i < queries_; ++i) store_state(i, running[i]);
    builder_.barrier();
  }

  void emit_step(const Index& first, const std::vector<Running>& running) const {
    const Index item = work_item(builder_);
    const Values logits = logits_at(first + item);
    const Values largest = all_reduce(logits, 1, kGroupSize, kernel::max);
    for (int64_t i = 0; i < queries_; ++i) {
      const RunningSoftmax softmax(running[i].maximum.get(), largest[i]);
      const Value weight = softmax.weight(logits[i]);
      store(weights_, item + i * kGroupSize, weight);
      running[i].maximum.set(softmax.maximum());
      running[i].sum.set(multiply_add(running[i].sum.get(), softmax.correction(), weight));
      running[i].totals.set(running[i].totals.get() * softmax.correction());
    }
    builder_.barrier();
    builder_.loop(across_, [&](const Index& turn) {
      const Index offset = turn * (kGroupSize / across_) + item / across_;
      when_below(builder_, first + offset, attention_.streamed, [&](const Index& key) {
        when_below(builder_, item % across_, features_ / lanes_, [&](const Index& vector) {
          const Value values =
              context_.read(product_.values, batch_, key, vector * lanes_ + builder_.lane(lanes_))
                  .value;
          for (int64_t i = 0; i < queries_; ++i) {
            const Value weight = load(builder_, weights_, offset + i * kGroupSize);
            running[i].totals.set(
                multiply_add(splat(weight, lanes_), values, running[i].totals.get()));
          }
        });
      });
    });
    builder_.barrier();
  }

  void store_state(int64_t number, const Running& running) const {
    const auto add = [](Value a, Value b) { return a + b; };
    const Value sum = all_reduce({running.sum.get()}, 1, kGroupSize, add)[0];
    Values totals;
    for (int lane = 0; lane < lanes_; ++lane)
      totals.push_back(take_lanes(running.totals.get(), lane));
    totals = all_reduce(totals, across_, kGroupSize / across_, add);
    when_below(builder_, first_query_ + number, attention_.owned, [&](const Index& own) {
      const Index row = batch_ * attention_.owned + own;
      when_below(builder_, work_item(builder_), features_ / lanes_, [&](const Index& vector) {
        for (int lane = 0; lane < lanes_; ++lane)
          store(state_, field(row, part_, vector * lanes_ + (kTotals + lane)), totals[lane]);
      });
      when_below(builder_, work_item(builder_), 1, [&](const Index&) {
        store(state_, field(row, part_, kMaximum), running.maximum.get());
        store(state_, field(row, part_, kSum), sum);
      });
    });
  }

  void merge_parts(const Index& row, const Index& feature) const {
    const auto of_part = [&](const Index& part, const Index& offset) {
      return load(builder_, state_, field(row, part, offset));
    };
    const Variable largest(minus_infinity(builder_), 1);
    builder_.loop(parts_, [&](const Index& part) {
      largest.set(max(of_part(part, kMaximum), largest.get()));
    });
    const Value maximum = largest.get();
    const Variable sums(nothing(), 1);
    const Variable totals(nothing(), 1);
    builder_.loop(parts_, [&](const Index& part) {
      const Value factor = RunningSoftmax(of_part(part, kMaximum), maximum).correction();
      sums.set(multiply_add(of_part(part, kSum), factor, sums.get()));
      totals.set(multiply_add(of_part(part, feature + kTotals), factor, totals.get()));
    });
    const Value sum = RunningSoftmax::final_sum(maximum, sums.get());
    const Value total = RunningSoftmax::final_sum(maximum, totals.get());
    context_.store(product_, row / attention_.owned, feature, row % attention_.owned, {&total, 1},
                   sum);
    when_below(builder_, feature, 1, [&](const Index&) {
      context_.outputs[0].store(row, {DType::kF32, maximum});
      context_.outputs[1].store(row, {DType::kF32, sum});
    });
  }

  const AttentionContext& context_;
  Builder& builder_;
  const Attention& attention_;
  const Attention::Scores& scores_;
  const Attention::Product& product_;
  const int64_t features_;  // of a value
  const int64_t tiles_;     // of queries
  const int64_t queries_;   // in each
  const int64_t parts_;
  const int lanes_;       // features of a work-item
  const int64_t across_;  // work-items that share a value
  const Buffer state_;

  // Of the work-group being emitted.
  Index batch_;
  Index part_;
  Index first_query_;
  Buffer staged_queries_;
  Buffer weights_;  // by query and key
};

}  // namespace

void emit_decoding(const AttentionContext& context) { DecodingEmitter(context).emit(); }

}  // namespace jaxe::codegen::gpu
