#include "compiler/fusion/long_sums.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/fusion/indexing.h"
#include "compiler/fusion/kinds.h"
#include "compiler/hlo/combiners.h"
#include "compiler/hlo/inference.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

constexpr int64_t kShallowestSplitDot = 16384;
constexpr int64_t kShortestPiece = 2048;
// The pieces' results take at most this share of the operands' room.
constexpr int64_t kPartialResultsShare = 8;
constexpr int64_t kLargestWholeWindow = 128;

// The pair of contracting dimensions that is cut, by its place in their lists.
struct Cut {
  size_t place = 0;
  int64_t length = 0;
  int64_t pieces = 0;
};

Cut cut_of(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  const Shape& lhs = dot.operand(0)->shape;
  const Shape& rhs = dot.operand(1)->shape;
  const Dims sizes = pick(lhs.dims, dims.lhs_contracting);
  const int64_t depth = product(sizes);
  if (depth < kShallowestSplitDot) return {};
  const int64_t rows =
      product(pick(lhs.dims, hlo::free_dims(lhs, dims.lhs_contracting, dims.lhs_batch)));
  const int64_t columns =
      product(pick(rhs.dims, hlo::free_dims(rhs, dims.rhs_contracting, dims.rhs_batch)));
  const int64_t wanted =
      std::max(kShortestPiece, kPartialResultsShare * rows * columns / (rows + columns));
  const auto place = static_cast<size_t>(std::ranges::max_element(sizes) - sizes.begin());
  const int64_t length = std::max<int64_t>(1, wanted / (depth / sizes[place]));
  return {place, length, sizes[place] / length};
}

Value windowed(const Instruction& model, Value input, Value initial, int64_t dim,
               const hlo::WindowDim& along) {
  std::vector<hlo::WindowDim> window(input.rank());
  window[dim] = along;
  return build(input, Opcode::kReduceWindow, {input, initial}, {.window = window}, {},
               model.called);
}

int64_t widest_dim(const Instruction& reduction) {
  const std::vector<hlo::WindowDim>& window = reduction.attributes.window;
  return std::ranges::max_element(window, {}, &hlo::WindowDim::size) - window.begin();
}

// Each of `count` windows is a few of `inner` elements, and a rest. The input has its padding.
Value in_two_steps(const Instruction& model, Value input, Value initial, Value identity,
                   int64_t dim, int64_t count) {
  const hlo::WindowDim& window = model.attributes.window[dim];
  const auto inner = static_cast<int64_t>(std::sqrt(window.size));
  const int64_t stride = count == 1 ? inner : window.stride;
  const int64_t common = std::gcd(stride, inner);
  const int64_t whole = window.size / inner * inner;
  const auto covering = [&](int64_t first, int64_t size) {
    return slice_in_dim(input, dim, first, first + (count - 1) * stride + size);
  };
  const Value parts =
      windowed(model, covering(0, whole), identity, dim, {.size = inner, .stride = common});
  const Value most = windowed(
      model, parts, initial, dim,
      {.size = whole / inner, .stride = stride / common, .window_dilation = inner / common});
  if (whole == window.size) return most;
  const int64_t rest = window.size - whole;
  return apply_elementwise(*model.called[0],
                           {most, windowed(model, covering(whole, rest), identity, dim,
                                           {.size = rest, .stride = stride})})[0];
}

}  // namespace

bool accumulates_in_narrow_floats(const Instruction& instruction) {
  const DType dtype = instruction.shape.dtype;
  if ((instruction.opcode != Opcode::kReduce && instruction.opcode != Opcode::kReduceWindow) ||
      !instruction.shape.is_array() || summing_type(dtype) == dtype ||
      !is_elementwise(*instruction.called[0])) {
    return false;
  }
  bool rounds = false;
  for (const Instruction* each : instruction.called[0]->post_order()) {
    // Such a combiner may count on the type.
    if (each->opcode == Opcode::kBitcastConvert || each->opcode == Opcode::kReducePrecision ||
        (each->shape.dtype != dtype && each->shape.dtype != DType::kPred)) {
      return false;
    }
    rounds |= each->opcode == Opcode::kAdd || each->opcode == Opcode::kMultiply;
  }
  // A maximum of halves is exact, but each step would wait for two conversions.
  return rounds || (dtype == DType::kF16 && hlo::simple_combiner(*instruction.called[0]));
}

Value accumulate_in_f32(const Instruction& reduction) {
  const auto widened = [](Value x) {
    return x.dtype() == DType::kPred ? x : convert(x, DType::kF32);
  };
  const Values wide{widened(operand_of(reduction, 0)), widened(operand_of(reduction, 1))};
  const Shape element = Shape::array(DType::kF32);
  const hlo::Computation& narrow = *reduction.called[0];
  hlo::Computation* combiner =
      make_computation(wide[0], "combine", {element, element}, [&](const Values& pair) {
        Values clones(narrow.id_bound());
        for (const Instruction* each : narrow.post_order()) {
          Values operands;
          for (const Instruction* operand : each->operands())
            operands.push_back(clones[operand->id()]);
          clones[each->id()] =
              each->opcode == Opcode::kParameter ? pair[each->attributes.index]
              : each->opcode == Opcode::kConstant
                  ? widened(constant(pair[0], each->shape, each->attributes.literal))
                  : build(pair[0], each->opcode, operands, each->attributes,
                          each->shape.dtype == DType::kPred ? each->shape : element);
        }
        return clones[narrow.root()->id()];
      });
  return convert(build(wide[0], reduction.opcode, wide, reduction.attributes, {}, {combiner}),
                 reduction.shape.dtype);
}

// The rounding of a narrow result hides that of its float32 sum.
bool is_deep_dot(const Instruction& instruction) {
  const DType dtype = instruction.shape.dtype;
  return instruction.opcode == Opcode::kDot && (dtype == DType::kF32 || dtype == DType::kF64) &&
         cut_of(instruction).pieces >= 4;
}

bool is_too_deep_for_split_k(const Instruction& instruction) {
  constexpr int64_t kLargestResult = int64_t{1} << 16;
  return is_deep_dot(instruction) && instruction.shape.element_count() > kLargestResult;
}

Value multiply_in_pieces(const Instruction& dot) {
  const Cut cut = cut_of(dot);
  const int64_t whole = cut.pieces * cut.length;
  hlo::Attributes attributes = dot.attributes;
  Values pieces;
  Values rests;
  for (const size_t side : {0, 1}) {
    Dims& contracting = side == 0 ? attributes.dot.lhs_contracting : attributes.dot.rhs_contracting;
    Dims& batch = side == 0 ? attributes.dot.lhs_batch : attributes.dot.rhs_batch;
    const Value operand = operand_of(dot, side);
    const int64_t dim = contracting[cut.place];
    if (whole < operand.size(dim))
      rests.push_back(slice_in_dim(operand, dim, whole, operand.size(dim)));
    Dims dims = operand.dims();
    dims[dim] = cut.length;
    dims.insert(dims.begin() + dim, cut.pieces);
    pieces.push_back(reshape(slice_in_dim(operand, dim, 0, whole), dims));
    for (Dims* list : {&contracting, &batch}) {
      for (int64_t& each : *list) each += each >= dim ? 1 : 0;
    }
    batch.insert(batch.begin(), dim);
  }
  const Value most =
      sum(build(pieces[0], Opcode::kDot, pieces, attributes, Shape::array(dot.shape.dtype)), {0});
  return rests.empty() ? most : most + build(most, Opcode::kDot, rests, dot.attributes, dot.shape);
}

bool has_large_window(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kReduceWindow || as_scan(instruction) ||
      !simple_combiner(*instruction.called[0]) ||
      product(reduced_dims_of(instruction)) <= kLargestWholeWindow) {
    return false;
  }
  const hlo::WindowDim& window = instruction.attributes.window[widest_dim(instruction)];
  // Windows far apart that still overlap would cost more in the first step than they do now.
  const bool is_affordable = window.stride >= window.size ||
                             window.stride * window.stride <= 4 * window.size ||
                             window.size < product(reduced_dims_of(instruction));
  return window.base_dilation == 1 && window.window_dilation == 1 && is_affordable;
}

Value reduce_window_in_steps(const Instruction& reduction) {
  const Value input = operand_of(reduction, 0);
  const Value initial = operand_of(reduction, 1);
  const Value identity =
      constant(input, initial->shape,
               *hlo::identity_of(*simple_combiner(*reduction.called[0]), input.dtype()));
  const int64_t dim = widest_dim(reduction);
  hlo::Attributes others = reduction.attributes;
  const hlo::WindowDim window = std::exchange(others.window[dim], {});
  if (others.window != std::vector<hlo::WindowDim>(input.rank())) {
    return build(input, Opcode::kReduceWindow,
                 {windowed(reduction, input, identity, dim, window), initial}, others, {},
                 reduction.called);
  }
  const int64_t count = reduction.shape.dims[dim];
  const bool are_apart = count > 1 && window.stride >= window.size;
  std::vector<hlo::PadDim> padding(input.rank());
  padding[dim] = {window.padding_low,
                  are_apart ? count * window.stride - window.padding_low - input.size(dim)
                            : window.padding_high};
  const Value padded = pad(input, identity, padding);
  if (!are_apart) return in_two_steps(reduction, padded, initial, identity, dim, count);
  Dims dims = reduction.shape.dims;
  dims.insert(dims.begin() + dim + 1, window.stride);
  return reshape(windowed(reduction, reshape(padded, dims), initial, dim + 1,
                          {.size = window.size, .stride = window.stride}),
                 reduction.shape.dims);
}

}  // namespace jaxe::fusion
