#include "compiler/fusion/attention.h"

#include <algorithm>
#include <limits>

#include "compiler/fusion/attention_epilogue.h"
#include "compiler/fusion/indexing.h"
#include "compiler/fusion/kinds.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::AttentionDim;
using hlo::Instruction;
using hlo::Opcode;

constexpr int64_t kMinSide = 16;

bool is_parameter(const Instruction& instruction) {
  return instruction.opcode == Opcode::kParameter;
}

bool is_filled_with(const Instruction& instruction, float value) {
  if (instruction.opcode == Opcode::kBroadcast)
    return is_filled_with(*instruction.operand(0), value);
  return instruction.opcode == Opcode::kConstant &&
         instruction.attributes.literal ==
             std::string_view(reinterpret_cast<const char*>(&value), sizeof value);
}

bool reduces_keys(const Instruction& reduce, Opcode op, float initial) {
  return reduce.opcode == Opcode::kReduce && reduce.operands().size() == 2 &&
         reduce.attributes.dimensions == Dims{hlo::kKeyDim} &&
         hlo::simple_combiner(*reduce.called[0]) == op &&
         is_filled_with(*reduce.operand(1), initial);
}

bool is_batched_matmul(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  return dot.opcode == Opcode::kDot && dot.shape.dtype == DType::kF32 && dot.shape.rank() == 3 &&
         dims.lhs_batch == Dims{0} && dims.rhs_batch == Dims{0} &&
         dims.lhs_contracting.size() == 1 && dot.operand(0)->shape.rank() == 3;
}

class Analyzer {
 public:
  explicit Analyzer(const hlo::Computation& computation)
      : root_(*computation.root()), reads_scores_(computation.id_bound()) {
    attention_.computation = &computation;
  }

  std::optional<Attention> run() {
    const std::vector<Instruction*>& results = root_.operands();
    const bool has_softmax = !results.empty() && results[0]->opcode == Opcode::kReduce;
    if (has_softmax && !read_softmax()) return std::nullopt;
    for (size_t i = has_softmax ? 2 : 0; i < results.size(); ++i) {
      if (!add_product(i)) return std::nullopt;
    }
    if (attention_.products.empty() || (has_softmax && attention_.owned_dim != hlo::kQueryDim))
      return std::nullopt;
    const Dims& space = attention_.products[0].weights->shape.dims;
    attention_.batches = space[hlo::kBatchDim];
    attention_.owned = space[attention_.owned_dim];
    attention_.streamed = space[opposite(attention_.owned_dim)];
    for (const auto* products : {&attention_.products, &attention_.cross_products}) {
      for (const Attention::Product& product : *products) {
        const Instruction& weights = *product.weights;
        const bool is_exponential =
            &weights == attention_.exponential ||
            (weights.opcode == Opcode::kConvert && weights.operand(0) == attention_.exponential);
        if (weights.shape.dims != space || (has_softmax && !is_exponential) ||
            !visit(has_softmax ? *attention_.logits : weights)) {
          return std::nullopt;
        }
      }
    }
    for (const Attention::Product& product : attention_.cross_products) {
      if (has_softmax || kept_dim(*product.dot, 0) == attention_.owned_dim) return std::nullopt;
    }
    read_hints();
    if (attention_.streamed < kMinSide ||
        (!attention_.is_decoding() && attention_.owned < kMinSide))
      return std::nullopt;
    return std::move(attention_);
  }

 private:
  static AttentionDim kept_dim(const Instruction& dot, size_t weights) {
    const hlo::DotDims& dims = dot.attributes.dot;
    return (weights == 0 ? dims.lhs_contracting : dims.rhs_contracting)[0] == hlo::kKeyDim
               ? hlo::kQueryDim
               : hlo::kKeyDim;
  }

  // exp(logits - their maximum)
  bool read_softmax() {
    const std::vector<Instruction*>& results = root_.operands();
    if (results.size() < 2 ||
        !reduces_keys(*results[0], Opcode::kMaximum, -std::numeric_limits<float>::infinity()) ||
        !reduces_keys(*results[1], Opcode::kAdd, 0)) {
      return false;
    }
    attention_.logits = results[0]->operand(0);
    attention_.sums = results[1];
    attention_.exponential = results[1]->operand(0);
    if (attention_.exponential->opcode != Opcode::kExp) return false;
    const Instruction& difference = *attention_.exponential->operand(0);
    if (difference.opcode != Opcode::kSubtract || difference.operand(0) != attention_.logits)
      return false;
    const Instruction& spread = *difference.operand(1);
    return spread.opcode == Opcode::kBroadcast && spread.operand(0) == results[0] &&
           spread.attributes.dimensions == Dims{0, 1};
  }

  std::optional<Attention::Matrices> matrices(const Instruction& operand, bool is_transposed) {
    if (!visit(operand) || reads_scores_[operand.id()] == true ||
        (has_dtype_ && operand.shape.dtype != attention_.dtype)) {
      return std::nullopt;
    }
    attention_.reads_only_parameters &= is_parameter(operand);
    has_dtype_ = true;
    attention_.dtype = operand.shape.dtype;
    const Dims& dims = operand.shape.dims;
    return Attention::Matrices{&operand, dims[is_transposed ? 2 : 1], dims[is_transposed ? 1 : 2],
                               is_transposed};
  }

  bool add_product(size_t result) {
    const Instruction* found =
        epilogue_source(*root_.operand(result), is_batched_matmul, attention_.sums);
    if (found == nullptr) return false;
    const Instruction& dot = *found;
    const bool is_cross = !attention_.logits && !is_parameter(*dot.operand(0));
    const hlo::DotDims& dims = dot.attributes.dot;
    const auto values = matrices(*dot.operand(is_cross ? 1 : 0),
                                 (is_cross ? dims.rhs_contracting : dims.lhs_contracting)[0] == 2);
    const AttentionDim kept = kept_dim(dot, is_cross ? 0 : 1);
    const Instruction* weights = dot.operand(is_cross ? 0 : 1);
    if (!values || weights->shape.dtype != attention_.dtype) return false;
    if (weights->opcode == Opcode::kPad) {
      std::vector<hlo::PadDim> padding = weights->attributes.padding;
      int64_t& high = padding[opposite(kept)].high;
      high = std::min<int64_t>(high, 0);
      const Instruction& filler = *weights->operand(1);
      if (padding != std::vector<hlo::PadDim>(3) || filler.opcode != Opcode::kConstant ||
          filler.attributes.literal.find_first_not_of('\0') != std::string::npos) {
        return false;
      }
      weights = weights->operand(0);
    }
    if (!is_cross && attention_.products.empty()) attention_.owned_dim = kept;
    (is_cross ? attention_.cross_products : attention_.products)
        .push_back({result, weights, *values, &dot});
    return is_cross || kept == attention_.owned_dim;
  }

  bool add_scores(const Instruction& dot) {
    const hlo::DotDims& dims = dot.attributes.dot;
    if (!is_batched_matmul(dot) || dims.lhs_contracting != Dims{2} ||
        dims.rhs_contracting != Dims{2}) {
      return false;
    }
    const size_t owned = attention_.owned_dim == hlo::kQueryDim ? 0 : 1;
    const auto own = matrices(*dot.operand(owned), false);
    const auto other = matrices(*dot.operand(1 - owned), false);
    if (own && other) attention_.scores.push_back({&dot, *own, *other});
    return own && other;
  }

  // Whether it can be computed an element at a time, given the scores at that element.
  bool visit(const Instruction& instruction) {
    std::optional<bool>& reads_scores = reads_scores_[instruction.id()];
    if (reads_scores) return true;
    reads_scores = instruction.opcode == Opcode::kDot;
    if (*reads_scores) return add_scores(instruction);
    if (is_parameter(instruction)) return instruction.shape.is_array();
    for (const Instruction* operand : instruction.operands()) {
      if (!visit(*operand)) return false;
      *reads_scores |= reads_scores_[operand->id()] == true;
    }
    if (*reads_scores && instruction.opcode == Opcode::kExp && !attention_.logits)
      attention_.exponential = &instruction;
    return *reads_scores ? is_elementwise(instruction.opcode) : kind_of(instruction) == Kind::kLoop;
  }

  void read_hints() {
    const std::vector<Instruction*>& parameters = attention_.computation->parameters();
    const auto is_hint = [&](size_t number, const Shape& shape) {
      return parameters[number]->users().empty() && parameters[number]->shape == shape;
    };
    const size_t last = parameters.size() - 1;
    if (attention_.logits && (last == 0 || !is_hint(last, Shape::array(DType::kF32)))) return;
    const size_t ranges = attention_.logits ? last - 1 : last;
    if (!is_hint(ranges, Shape::array(DType::kS32, {2, attention_.batches, attention_.owned})))
      return;
    attention_.ranges = ranges;
    if (attention_.logits) attention_.threshold = last;
  }

  const Instruction& root_;
  Attention attention_;
  bool has_dtype_ = false;
  std::vector<std::optional<bool>> reads_scores_;  // by id, for those visited
};

}  // namespace

std::optional<Attention> analyze_attention(const hlo::Computation& computation) {
  return Analyzer(computation).run();
}

bool suits(const Attention& attention, const Target& target) {
  if (!is_gpu(target)) {
    const auto is_bare = [&](const Attention::Product& product) {
      return product.dot == attention.computation->root()->operand(product.result);
    };
    return attention.dtype == DType::kF32 &&
           (attention.is_decoding() || attention.reads_only_parameters) &&
           std::ranges::all_of(attention.products, is_bare) &&
           std::ranges::all_of(attention.cross_products, is_bare);
  }
  const int64_t most = hlo::max_attention_features(target);
  const bool can_decode = attention.scores.size() == 1 && attention.products.size() == 1 &&
                          attention.dtype == DType::kF32;
  return (can_decode || !attention.is_decoding()) && attention.cross_products.empty() &&
         is_float(attention.dtype) && bit_width(attention.dtype) <= 32 &&
         attention.scores.size() <= hlo::kMaxAttentionScores &&
         attention.products.size() <= hlo::kMaxAttentionProducts &&
         std::ranges::all_of(attention.scores,
                             [&](const auto& each) { return each.owned.features <= most; }) &&
         std::ranges::all_of(attention.products,
                             [&](const auto& each) { return each.values.features <= most; });
}

}  // namespace jaxe::fusion
