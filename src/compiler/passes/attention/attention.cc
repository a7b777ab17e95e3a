// One fusion takes the softmax online, with every sum over the keys that is linear in its weights.
// The gradient's other sums are fusions that compute the scores again.
#include <algorithm>
#include <unordered_set>

#include "compiler/passes/attention/kernel_body.h"
#include "compiler/passes/attention/masks.h"
#include "compiler/passes/passes.h"

namespace jaxe::passes {
namespace {

using hlo::kBatchDim;
using hlo::kKeyDim;
using hlo::kQueryDim;
using Sink = AttentionRegion::Sink;

constexpr int64_t kMinKeys = 32;
constexpr int64_t kMinKeysToSkip = 128;
// Shorter rows of scores stay in a CPU's cache anyway.
constexpr int64_t kMinUnmaskedKeysOnCpu = 256;
constexpr int64_t kMinFeatures = 8;
constexpr size_t kMaxInstructions = 400;

// Weights as a product of the exponential, at most one score, and what is the same for all keys.
struct Factors {
  struct OfQuery {
    Labelled array;
    bool divides;
  };

  int exponentials = 0;
  std::vector<const Instruction*> scores;
  std::vector<OfQuery> of_queries;
  bool is_negated = false;
};

bool factorize(const AttentionRegion& region, const Instruction& member, Factors& factors) {
  if (&member == region.exponential) return ++factors.exponentials == 1;
  switch (member.opcode) {
    case Opcode::kDot:
      factors.scores.push_back(&member);
      return factors.scores.size() == 1;
    case Opcode::kNegate:
      factors.is_negated = !factors.is_negated;
      [[fallthrough]];
    case Opcode::kConvert:
    case Opcode::kReshape:
    case Opcode::kTranspose:
      return is_float(member.shape.dtype) && factorize(region, *member.operand(0), factors);
    case Opcode::kMultiply:
    case Opcode::kDivide:
      return std::ranges::all_of(Dims{0, 1}, [&](int64_t i) {
        const bool divides = member.opcode == Opcode::kDivide && i == 1;
        if (region.has(*member.operand(i)))
          return !divides && factorize(region, *member.operand(i), factors);
        factors.of_queries.push_back({region.operand(member, i), divides});
        return !region.varies_along(factors.of_queries.back().array, kKeyDim);
      });
    default:
      return false;
  }
}

// Whether it is zero wherever the exponential is.
bool vanishes(const AttentionRegion& region, Instruction* instruction) {
  if (!region.has(*instruction)) return splat_value(instruction) == 0.0;
  const auto does = [&](size_t i) { return vanishes(region, instruction->operand(i)); };
  switch (instruction->opcode) {
    case Opcode::kConvert:
    case Opcode::kDivide:
    case Opcode::kNegate:
    case Opcode::kReshape:
    case Opcode::kTranspose:
      return does(0);
    case Opcode::kMultiply:
      return does(1) || does(0);
    case Opcode::kAdd:
    case Opcode::kSubtract:
      return does(0) && does(1);
    case Opcode::kSelect:
      return does(1) && does(2);
    default:
      return instruction == region.exponential;
  }
}

bool reads_any(const Instruction& user, const std::unordered_set<const Instruction*>& sources) {
  std::unordered_set<const Instruction*> seen;
  for (std::vector pending{&user}; !pending.empty();) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (sources.contains(next)) return true;
    if (!seen.insert(next).second) continue;
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
  }
  return false;
}

std::vector<Labelled> matrices_of(const AttentionRegion& region) {
  std::vector<Labelled> all;
  for (const auto& [id, operands] : region.scores)
    all.insert(all.end(), operands.begin(), operands.end());
  for (const Sink& sink : region.sinks) {
    if (sink.values) all.push_back(*sink.values);
  }
  return all;
}

bool is_decoding(const AttentionRegion& region) {
  return region.extent(kQueryDim) <= hlo::kMaxDecodingQueries;
}

bool suits(const AttentionRegion& region, const Target& target) {
  const int64_t max_features = hlo::max_attention_features(target);
  const size_t max_scores = is_gpu(target) && is_decoding(region) ? 1 : hlo::kMaxAttentionScores;
  return region.extent(kKeyDim) >= kMinKeys &&
         std::max(region.extent(kQueryDim), region.extent(kKeyDim)) < (1 << 30) &&
         region.scores.size() <= max_scores &&
         std::ranges::all_of(matrices_of(region), [&](const Labelled& each) {
           const int64_t features = product(pick(each.sizes, region.features(each)));
           const DType dtype = each.value.dtype();
           return features >= kMinFeatures && features <= max_features && is_float(dtype) &&
                  bit_width(dtype) <= 32;
         });
}

// XMX takes the type that the program itself gives to all of its dots.
MatrixFormat format_for(const AttentionRegion& region, const Target& target) {
  const std::vector<Labelled> matrices = matrices_of(region);
  const DType dtype = matrices[0].value.dtype();
  const bool is_narrow =
      target.features.has(Feature::kXmx) && bit_width(dtype) == 16 && !is_decoding(region) &&
      std::ranges::all_of(matrices,
                          [&](const Labelled& each) { return each.value.dtype() == dtype; }) &&
      std::ranges::all_of(region.sinks, [&](const Sink& sink) {
        return !sink.values || sink.weights->shape.dtype == dtype;
      });
  return {is_narrow ? dtype : DType::kF32, is_gpu(target), is_decoding(region)};
}

class Rewriter {
 public:
  Rewriter(const AttentionRegion& region, const Target& target, UnmaskedRanges& ranges)
      : region_(region),
        target_(target),
        ranges_(ranges),
        format_(format_for(region, target)),
        mask_(region.extent(kKeyDim) >= kMinKeysToSkip ? find_mask(region) : Mask()) {}

  // Changes nothing that exists unless it returns true.
  bool run() {
    if (!is_gpu(target_) && mask_.conditions.empty() &&
        region_.extent(kKeyDim) < kMinUnmaskedKeysOnCpu) {
      return false;
    }
    if (!sort_sinks()) return false;
    const bool can_decode = backward_.empty() && (values_.size() == 1 || !is_gpu(target_));
    if ((is_decoding(region_) && !can_decode) || !add_forward()) return false;
    // A CPU's core can add to the sums of both sides. A GPU's work-groups would race for one.
    std::vector<const Sink*> by_side[2];
    for (const Sink* sink : backward_) by_side[sink->kept == kKeyDim].push_back(sink);
    const bool are_built = is_gpu(target_) ? add_backward(by_side[0]) && add_backward(by_side[1])
                                           : add_backward(backward_);
    if (!are_built) return false;
    for (const auto& [old, made] : replacements_) old->replace_uses_with(made.get());
    return true;
  }

 private:
  struct LinearSum {
    const Sink* sink;
    Factors factors;
    std::optional<size_t> product;  // of the forward fusion
  };

  bool sort_sinks() {
    for (const Sink& sink : region_.sinks) {
      Factors factors;
      const bool is_linear = sink.kept == kQueryDim && factorize(region_, *sink.weights, factors) &&
                             factors.exponentials == 1 && (!sink.values || factors.scores.empty());
      if (!is_linear && !sink.values) return false;
      if (!is_linear) {
        backward_.push_back(&sink);
        continue;
      }
      // The sum of w (a . b) over the keys is a . (the sum of w b).
      const std::optional<Labelled> values =
          factors.scores.empty() ? sink.values : region_.scores.at(factors.scores[0]->id())[1];
      LinearSum& sum = linear_.emplace_back(LinearSum{&sink, std::move(factors)});
      if (!values) continue;
      sum.product = std::ranges::find(values_, *values) - values_.begin();
      if (sum.product == values_.size()) values_.push_back(*values);
    }
    const auto by_key = static_cast<size_t>(std::ranges::count(backward_, kKeyDim, &Sink::kept));
    return !values_.empty() && std::max({values_.size(), by_key, backward_.size() - by_key}) <=
                                   hlo::kMaxAttentionProducts;
  }

  bool can_replace(Value fusion, const std::vector<const Sink*>& sinks) const {
    std::unordered_set<const Instruction*> replaced;
    for (const Sink* sink : sinks) replaced.insert(sink->result.value.get());
    return std::ssize(fusion->operands()) <= max_arguments(target_) / 2 &&
           fusion->called[0]->post_order().size() <= kMaxInstructions &&
           !reads_any(*fusion.get(), replaced);
  }

  static Value as_hint(const UnmaskedRanges::Range& range) {
    const Dims dims = joined({1}, range.first.dims());
    return hlo::concatenate({reshape(range.first, dims), reshape(range.end, dims)}, 0);
  }

  Value threshold() const { return scalar(region_.logits, DType::kF32, mask_.threshold); }

  bool add_forward() {
    KernelBody body(region_, format_);
    for (const Labelled& values : values_)
      body.add_product(*region_.exponential, kQueryDim, values);
    const Value fusion =
        body.finish(mask_.conditions.empty()
                        ? Values()
                        : Values{as_hint(ranges_.of(region_, mask_, kQueryDim)), threshold()});
    maxima_ = element(fusion, 0);
    replace(region_.maximum, maxima_, {region_.axes[kBatchDim], region_.axes[kQueryDim]});
    for (const LinearSum& linear : linear_) replace_linear(linear, fusion);
    std::vector<const Sink*> all;
    for (const Sink& sink : region_.sinks) all.push_back(&sink);
    const Sink maximum{region_.maximum};
    all.push_back(&maximum);
    return can_replace(fusion, all);
  }

  void replace_linear(const LinearSum& linear, Value fusion) {
    const auto& [sink, factors, product] = linear;
    Value total = element(fusion, product ? 2 + static_cast<int64_t>(*product) : 1);
    if (!factors.scores.empty()) {
      const Value queries =
          as_matrices(region_, region_.scores.at(factors.scores[0]->id())[0], kQueryDim);
      total = sum(total * convert(transpose(queries, {0, 2, 1}), DType::kF32), {1});
    }
    for (const auto& [array, divides] : factors.of_queries) {
      // As the epilogue of a GPU's kernel, a rounded division of each feature would spill.
      const bool inverts = divides && is_gpu(target_) && backward_.empty();
      const Value own = by_query(region_, array);
      const Value factor =
          broadcast(inverts ? 1.0 / own : own, total.dims(), {0, total.rank() - 1});
      total = divides && !inverts ? total / factor : total * factor;
    }
    replace(sink->result, factors.is_negated ? -total : total,
            {region_.axes[kBatchDim], region_.features(sink->result), region_.axes[kQueryDim]});
  }

  // A query that is all masked spreads its weight over the masked keys too.
  UnmaskedRanges::Range nonzero_range(AttentionDim side) {
    const auto [first, end] = ranges_.of(region_, mask_, side);
    const Value is_usual = compare(Direction::kGt, maxima_, threshold());
    const Value zero = scalar(first, DType::kS32, 0);
    const Value length =
        scalar(first, DType::kS32, static_cast<double>(region_.extent(opposite(side))));
    if (side == kQueryDim) return {select(is_usual, first, zero), select(is_usual, end, length)};
    const Value query = iota(first, DType::kS32, maxima_.dims(), 1);
    const auto widen = [&](Value bound, Opcode extreme, Value position, Value none) {
      const Value unusual = reduce(select(is_usual, none, position), extreme, none, {1});
      return hlo::elementwise(extreme, {bound, broadcast(unusual, bound.dims(), {0})});
    };
    return {widen(first, Opcode::kMinimum, query, length),
            widen(end, Opcode::kMaximum, query + 1, zero)};
  }

  bool add_backward(const std::vector<const Sink*>& sinks) {
    if (sinks.empty()) return true;
    const AttentionDim side = std::ranges::max(sinks, {}, &Sink::kept)->kept;
    KernelBody body(region_, format_, maxima_);
    bool skips = !mask_.conditions.empty();
    for (const Sink* sink : sinks) {
      body.add_product(*sink->weights, sink->kept, *sink->values, sink->kept != side);
      skips &= vanishes(region_, sink->weights);
    }
    const Value fusion = body.finish(skips ? Values{as_hint(nonzero_range(side))} : Values());
    for (int64_t i = 0; i < std::ssize(sinks); ++i) {
      const Sink& sink = *sinks[i];
      AxisGroups groups{region_.axes[kBatchDim], region_.features(sink.result),
                        region_.axes[sink.kept]};
      if (sink.kept != side) std::swap(groups[1], groups[2]);
      replace(sink.result, element(fusion, i), groups);
    }
    return can_replace(fusion, backward_);
  }

  void replace(const Labelled& old, Value arranged, const AxisGroups& groups) {
    replacements_.emplace_back(old.value.get(), old.restored(arranged, groups));
  }

  const AttentionRegion& region_;
  const Target& target_;
  UnmaskedRanges& ranges_;
  const MatrixFormat format_;
  const Mask mask_;
  std::vector<Labelled> values_;  // that the forward fusion multiplies
  std::vector<LinearSum> linear_;
  std::vector<const Sink*> backward_;
  Value maxima_;
  std::vector<std::pair<Instruction*, Value>> replacements_;
};

}  // namespace

bool fuse_attention(Module& module, const Target& target) {
  bool has_changed = false;
  for (Computation* computation : module.control_flow_computations()) {
    UnmaskedRanges ranges;
    for (Instruction* each : computation->post_order()) {
      if (each->opcode != Opcode::kExp) continue;
      const std::optional<AttentionRegion> region = find_attention(*each);
      has_changed |= region && suits(*region, target) && Rewriter(*region, target, ranges).run();
    }
  }
  module.remove_dead();
  return has_changed;
}

}  // namespace jaxe::passes
