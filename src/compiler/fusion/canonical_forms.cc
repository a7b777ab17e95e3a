#include "compiler/fusion/canonical_forms.h"

#include <algorithm>
#include <utility>

#include "compiler/fusion/channels_last.h"
#include "compiler/fusion/indexing.h"
#include "compiler/fusion/interior_padding.h"
#include "compiler/fusion/kinds.h"
#include "compiler/fusion/long_sums.h"
#include "compiler/fusion/quantized_weights.h"
#include "compiler/fusion/thin_dots.h"
#include "compiler/fusion/top_k.h"
#include "compiler/fusion/transposed_convolutions.h"
#include "compiler/hlo/builder.h"

namespace jaxe::fusion {
namespace {

using hlo::Direction;
using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

Value with_type(const Instruction& original, const Values& operands, DType dtype) {
  return build(operands[0], original.opcode, operands, original.attributes,
               Shape::array(dtype, original.shape.dims), original.called);
}

bool pads_its_input(const Instruction& instruction) {
  const std::vector<hlo::WindowDim>& window = instruction.attributes.window;
  return instruction.opcode == Opcode::kConvolution &&
         std::any_of(window.begin(), window.end(), [](const hlo::WindowDim& dim) {
           return dim.padding_low != 0 || dim.padding_high != 0 || dim.base_dilation != 1;
         });
}

// With the padding in memory, the inner loops of a convolution test nothing.
Value pad_explicitly(const Instruction& convolution) {
  const Value input = operand_of(convolution, 0);
  hlo::Attributes attributes = convolution.attributes;
  std::vector<hlo::PadDim> padding(input.rank());
  for (size_t i = 0; i < attributes.window.size(); ++i) {
    hlo::WindowDim& window = attributes.window[i];
    padding[attributes.convolution.input_spatial[i]] = {std::exchange(window.padding_low, 0),
                                                        std::exchange(window.padding_high, 0),
                                                        std::exchange(window.base_dilation, 1) - 1};
  }
  const Value padded = pad(input, scalar(input, input.dtype(), 0), padding);
  return build(input, Opcode::kConvolution, {padded, operand_of(convolution, 1)}, attributes,
               convolution.shape);
}

// As a hero, it shares each input among neighbouring results.
bool has_overlapping_windows(const Instruction& instruction) {
  constexpr int64_t kFewestResults = 1 << 14;
  return instruction.opcode == Opcode::kConvolution && kind_of(instruction) == Kind::kLoop &&
         instruction.shape.element_count() >= kFewestResults &&
         std::ranges::count_if(instruction.attributes.window, [](const hlo::WindowDim& dim) {
           return dim.size > 2 && dim.stride == 1 && dim.window_dilation == 1;
         }) > 1;
}

Value give_own_loops(const Instruction& convolution) {
  hlo::Attributes attributes = convolution.attributes;
  attributes.backend_config = kHasOwnLoops;
  const Values operands = operands_of(convolution);
  return build(operands[0], Opcode::kConvolution, operands, attributes, convolution.shape);
}

bool is_complex_matmul(const Instruction& instruction) {
  return is_complex(instruction.shape.dtype) && kind_of(instruction) == Kind::kMatmul;
}

Value multiply_parts(const Instruction& matmul) {
  const auto part = [&](size_t operand, Opcode which) {
    return hlo::elementwise(which, {convert(operand_of(matmul, operand), matmul.shape.dtype)});
  };
  const Value a = part(0, Opcode::kReal);
  const Value b = part(0, Opcode::kImag);
  const Value c = part(1, Opcode::kReal);
  const Value d = part(1, Opcode::kImag);
  const auto times = [&](Value x, Value y) { return with_type(matmul, {x, y}, x.dtype()); };
  return hlo::elementwise(Opcode::kComplex, {times(a, c) - times(b, d), times(a, d) + times(b, c)});
}

bool is_select_and_scatter(const Instruction& instruction) {
  return instruction.opcode == Opcode::kSelectAndScatter;
}

// A window finds the position of the element that it selects, and a scatter adds the source there.
// Padding has the position -1, which is never selected over an element and which scatter drops.
Value select_then_scatter(const Instruction& instruction) {
  const Value input = operand_of(instruction, 0);
  const Value source = operand_of(instruction, 1);
  const int64_t count = product(input.dims());
  const DType position_type = count < (int64_t{1} << 31) ? DType::kS32 : DType::kS64;
  const Shape element = Shape::array(input.dtype());
  const Shape position = Shape::array(position_type);
  hlo::Computation* chooser =
      make_computation(input, "choose", {element, position, element, position},
                       [](const Values& p) { return p[0]; });
  const Values p(chooser->parameters().begin(), chooser->parameters().end());
  const Value prefers_first =
      clone_into(*chooser, *instruction.called[0], {p[0].get(), p[2].get()});
  const Value keeps_first =
      compare(Direction::kLt, p[3], 0) | (compare(Direction::kGe, p[1], 0) & prefers_first);
  chooser->set_root(
      tuple(p[0], {select(keeps_first, p[0], p[2]), select(keeps_first, p[1], p[3])}).get());

  const Value positions = reshape(iota(input, position_type, {count}, 0), input.dims());
  const Value chosen =
      build(input, Opcode::kReduceWindow,
            {input, positions, scalar(input, input.dtype(), 0), scalar(input, position_type, -1)},
            {.window = instruction.attributes.window}, {}, {chooser});
  const Value start = broadcast(operand_of(instruction, 2), {count});
  const hlo::IndexingDims indexing{
      .collapsed_dims = {0}, .index_map = {0}, .index_vector_dim = source.rank()};
  const Value flat = build(input, Opcode::kScatter, {start, hlo::element(chosen, 1), source},
                           {.indexing = indexing}, {}, {instruction.called[1]});
  return reshape(flat, input.dims());
}

bool has_many_pieces(const Instruction& instruction) {
  return instruction.opcode == Opcode::kConcatenate &&
         std::ssize(instruction.operands()) > kMaxPieces;
}

// As when a model's leaves are joined. On the CPU a copy of each is as fast as a kernel, and needs
// no build.
bool needs_kernels_for_pieces(const Instruction& instruction) {
  const auto is_stored = [](const Instruction* piece) {
    while (is_reshape(*piece)) piece = piece->operand(0);
    return kind_of(*piece) != Kind::kLoop;
  };
  return has_many_pieces(instruction) &&
         (product(std::span(instruction.shape.dims).first(instruction.attributes.dimensions[0])) >
              1 ||
          instruction.parent() != instruction.parent()->parent()->entry() ||
          !std::ranges::all_of(instruction.operands(), is_stored));
}

// A kernel takes only so many arguments.
Value concatenate_in_groups(const Instruction& instruction) {
  const int64_t dim = instruction.attributes.dimensions[0];
  Values groups;
  for (size_t first = 0; first < instruction.operands().size(); first += kMaxPieces) {
    groups.push_back(concatenate(operands_of(instruction, first, kMaxPieces), dim));
  }
  return concatenate(groups, dim);
}

bool is_long_top_k_of_long_lines(const Instruction& instruction) {
  return is_long_top_k(instruction) && has_long_lines(instruction);
}

enum class When : uint8_t { kRequired, kPreferred, kOnCpus, kOnPlainCpus, kOnGpus };

bool holds_on(When when, const Target& target) {
  if (when == When::kOnPlainCpus && target.features.has(Feature::kBf16Dot512)) return false;
  return when < When::kOnCpus || is_gpu(target) == (when == When::kOnGpus);
}

struct Rule {
  bool (*applies)(const Instruction&);
  Value (*rewrite)(const Instruction&);
  When when;
};

constexpr Rule kRules[] = {
    {multiplies_inserted_zeros, convolve_by_phases, When::kPreferred},
    {is_worth_channels_last, put_channels_last, When::kOnGpus},
    {pads_its_input, pad_explicitly, When::kRequired},
    {pads_at_odd_distances, pad_in_cells, When::kOnCpus},
    {has_overlapping_windows, give_own_loops, When::kOnCpus},
    {is_complex_matmul, multiply_parts, When::kRequired},
    {is_thin_dot, multiply_and_reduce, When::kPreferred},
    {has_few_rows, multiply_and_reduce, When::kOnCpus},
    {rounds_its_weights, widen_weights, When::kOnPlainCpus},
    {is_deep_dot, multiply_in_pieces, When::kOnCpus},
    {is_too_deep_for_split_k, multiply_in_pieces, When::kOnGpus},
    {accumulates_in_narrow_floats, accumulate_in_f32, When::kPreferred},
    {has_large_window, reduce_window_in_steps, When::kPreferred},
    {has_long_lines, search_best_chunks, When::kOnCpus},
    {is_long_top_k_of_long_lines, search_best_chunks, When::kOnGpus},
    {is_select_and_scatter, select_then_scatter, When::kRequired},
    {is_long_top_k, sort_and_slice, When::kRequired},
    {needs_kernels_for_pieces, concatenate_in_groups, When::kPreferred},
    {has_many_pieces, concatenate_in_groups, When::kOnGpus},
};

}  // namespace

void make_canonical(hlo::Computation& computation, const Target& target) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (Instruction* instruction : computation.post_order()) {
      const Rule* rule = std::find_if(std::begin(kRules), std::end(kRules), [&](const Rule& each) {
        return holds_on(each.when, target) && each.applies(*instruction);
      });
      if (rule == std::end(kRules)) continue;
      instruction->replace_uses_with(rule->rewrite(*instruction).get());
      changed = true;
    }
  }
}

bool is_canonical(const Instruction& instruction) {
  return std::none_of(std::begin(kRules), std::end(kRules), [&](const Rule& rule) {
    return rule.when == When::kRequired && rule.applies(instruction);
  });
}

}  // namespace jaxe::fusion
