#include "compiler/fusion/packed_dots.h"

#include <map>

#include "compiler/fusion/kinds.h"
#include "compiler/fusion/quantized_weights.h"
#include "compiler/fusion/thin_dots.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;

// A code is converted from the top of its word, which extends its sign for nothing.
constexpr int kCodeShift = 28;
constexpr double kShiftUndone = 1.0 / (1 << kCodeShift);
// The inputs undo that shift, unless they are all so small that they might underflow.
constexpr double kTinyPeak = 0x1p-40;

// As [line, vector, half of a byte, byte, word]. The codes of one half share work, and the inputs
// for one vector of words lie together, where they cannot drive each other out of the cache.
Value by_place_in_word(Value x, int64_t vectors, int64_t lanes) {
  const int64_t lines = product(x.dims()) / (vectors * lanes * kCodesInWord);
  return transpose(reshape(x, {lines, vectors, lanes, kCodesInWord / 2, 2}), {0, 1, 4, 3, 2});
}

struct Inputs {
  Value elements;
  Value sum_factors;  // for each row
};

Inputs prepare_inputs(Value small, const Dims& summed, const Target& target) {
  const int64_t length = small.size(summed[0]);
  const Value rows = reshape(
      convert(transpose(small, joined(other_dims(small.rank(), summed), summed)), DType::kF32),
      {product(small.dims()) / length, length});
  const Value peaks = reduce(elementwise(Opcode::kAbs, {rows}), Opcode::kMaximum,
                             scalar(rows, DType::kF32, 0), {1});
  const Value is_tiny = compare(hlo::Direction::kLt, peaks, kTinyPeak);
  const Value one = filled_like(peaks, 1);
  const Value undone = filled_like(peaks, kShiftUndone);
  const Value scaled = rows * broadcast(select(is_tiny, one, undone), rows.dims(), {0});
  const int64_t words = length / kCodesInWord;
  const int64_t lanes = words % (target.vector_bytes / 4) == 0 ? target.vector_bytes / 4 : words;
  return {by_place_in_word(scaled, words / lanes, lanes), select(is_tiny, undone, one)};
}

// A row for each output.
Value multiply(const Instruction& dot, const PackedWeights& weights, const Inputs& inputs) {
  const int64_t vectors = inputs.elements.size(1);
  const int64_t lanes = inputs.elements.size(-1);
  const bool has_sign = is_signed(weights.codes->shape.dtype);
  const Value codes = convert(by_place_in_word({weights.codes, &dot}, vectors, lanes), DType::kS32)
                      << (has_sign ? kCodeShift : kCodeShift - 1);
  const Dims dims = joined(Dims{codes.size(0)}, inputs.elements.dims());
  Value terms = sum(broadcast(convert(codes, DType::kF32), dims, {0, 2, 3, 4, 5}) *
                        broadcast(inputs.elements, dims, {1, 2, 3, 4, 5}),
                    {3, 4});
  if (weights.scales) {
    const Dims of_words{dims[0], vectors, lanes};
    const Value all = reshape(Value(weights.scales, &dot), joined(of_words, Dims{kCodesInWord}));
    const Value scales = reshape(slice_in_dim(all, 3, 0, 1), of_words);
    terms = terms * broadcast(convert(scales, DType::kF32), terms.dims(), {0, 2, 3});
  }
  Value sums = sum(terms, {2, 3});
  sums = sums * broadcast(inputs.sum_factors, sums.dims(), {1});
  return has_sign ? sums : sums * 2;
}

}  // namespace

void multiply_by_words(hlo::Computation& computation, const Target& target) {
  // Several matrices often multiply the same inputs.
  std::map<std::pair<const Instruction*, Dims>, Inputs> prepared;
  for (Instruction* dot : computation.post_order()) {
    if (!has_few_rows(*dot) || summing_type(dot->shape.dtype) != DType::kF32) continue;
    const bool is_left = left_is_larger(*dot);
    const std::optional<PackedWeights> weights = as_packed_weights(*dot->operand(is_left ? 0 : 1));
    if (!weights) continue;
    const Value small = operand_of(*dot, is_left ? 1 : 0);
    const hlo::DotDims& dims = dot->attributes.dot;
    const Dims& summed = is_left ? dims.rhs_contracting : dims.lhs_contracting;
    Inputs& inputs = prepared[{small.get(), summed}];
    if (!inputs.elements) inputs = prepare_inputs(small, summed, target);
    const Value sums = multiply(*dot, *weights, inputs);
    const Value result = reshape(is_left ? sums : transpose(sums, {1, 0}), dot->shape.dims);
    dot->replace_uses_with(convert(result, dot->shape.dtype).get());
  }
}

}  // namespace jaxe::fusion
