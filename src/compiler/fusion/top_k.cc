#include "compiler/fusion/top_k.h"

#include <bit>
#include <cmath>

#include "compiler/fusion/kinds.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::Direction;
using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

constexpr int64_t kShortestSearchedLine = 2048;
constexpr int64_t kShortestChunk = 4;

// Signed integers that rise as the elements get better.
Value keys_of(Value x, bool wants_largest) {
  const int bits = bit_width(x.dtype());
  const DType dtype = integer_type(bits, true);
  const auto extreme = [&](Opcode losing) {
    return constant(x, Shape::array(dtype), *hlo::identity_of(losing, dtype));
  };
  Value keys = bitcast_convert(x, dtype);
  if (is_float(x.dtype()))
    keys = select(compare(Direction::kLt, keys, 0), keys ^ extreme(Opcode::kMinimum), keys);
  if (is_unsigned(x.dtype())) keys = keys ^ extreme(Opcode::kMaximum);
  return wants_largest ? keys : hlo::elementwise(Opcode::kNot, {keys});
}

Value best_places(Value keys, int64_t k) {
  return hlo::element(
      build(keys, Opcode::kTopK, {keys}, {.is_stable = true, .k = k, .largest = true}), 1);
}

Value ascending(Value lines) {
  const Shape element = Shape::array(lines.dtype());
  hlo::Computation* comparator =
      make_computation(lines, "precedes", {element, element},
                       [](const Values& p) { return compare(Direction::kLt, p[0], p[1]); });
  return build(lines, Opcode::kSort, {lines}, {.dimensions = {1}}, {}, {comparator});
}

// x[i, places[i, j]] at [i, j].
Value take_along_lines(Value x, Value places) {
  Dims sizes = x.dims();
  sizes[0] = sizes[1] = 1;
  return build(x, Opcode::kGather, {x, places},
               {.slice_sizes = sizes,
                .indexing = {other_dims(x.rank(), Dims{0, 1}), {1}, {1}, 2, {0}, {0}}});
}

bool is_top_k(const Instruction& instruction) { return instruction.opcode == Opcode::kTopK; }

}  // namespace

bool is_long_top_k(const Instruction& instruction) {
  return is_top_k(instruction) && instruction.attributes.k > kLargestTopK;
}

Value sort_and_slice(const Instruction& top_k) {
  const Value input = operand_of(top_k, 0);
  const int64_t dim = input.rank() - 1;
  const Shape element = Shape::array(input.dtype());
  const Shape position = Shape::array(DType::kS32);
  hlo::Computation* comparator = make_computation(
      input, "precedes", {element, element, position, position}, [&](const Values& p) {
        const Direction direction = top_k.attributes.largest ? Direction::kGt : Direction::kLt;
        return hlo::elementwise(Opcode::kCompare, {p[0], p[1]},
                                {.direction = direction, .total_order = is_float(input.dtype())});
      });
  const Value sorted =
      build(input, Opcode::kSort, {input, iota(input, DType::kS32, input.dims(), dim)},
            {.dimensions = {dim}, .is_stable = true}, {}, {comparator});
  const auto best = [&](int64_t i) {
    return slice_in_dim(hlo::element(sorted, i), dim, 0, top_k.attributes.k);
  };
  return tuple(input, {best(0), best(1)});
}

bool has_long_lines(const Instruction& instruction) {
  if (!is_top_k(instruction)) return false;
  const Shape& input = instruction.operand(0)->shape;
  const bool has_keys = bit_width(input.dtype) >= (is_float(input.dtype) ? 16 : 8) &&
                        input.dtype != DType::kPred && !is_complex(input.dtype);
  return has_keys &&
         input.dims.back() >= std::max(kShortestSearchedLine,
                                       kShortestChunk * kShortestChunk * instruction.attributes.k);
}

Value search_best_chunks(const Instruction& top_k) {
  const int64_t k = top_k.attributes.k;
  const Value given = operand_of(top_k, 0);
  const int64_t length = given.size(-1);
  const int64_t lines = product(given.dims()) / length;
  const Value input = reshape(given, {lines, length});
  const auto chunk =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(2 * length / k))));
  const int64_t chunks = ceil_div(length, chunk);

  // Padding comes last, and so loses every tie.
  const Value keys = keys_of(input, top_k.attributes.largest);
  const Value worst =
      constant(keys, Shape::array(keys.dtype()), *hlo::identity_of(Opcode::kMaximum, keys.dtype()));
  const Value cut =
      reshape(pad(keys, worst, {{}, {.high = chunks * chunk - length}}), {lines, chunks, chunk});
  const Value chosen = ascending(best_places(reduce(cut, Opcode::kMaximum, worst, {2}), k));
  const Value places = best_places(reshape(take_along_lines(cut, chosen), {lines, k * chunk}), k);
  const auto size = static_cast<double>(chunk);
  const Value positions = take_along_lines(chosen, places / size) * size + (places & (size - 1));
  const Dims& dims = top_k.shape.elements[0].dims;
  return tuple(input,
               {reshape(take_along_lines(input, positions), dims), reshape(positions, dims)});
}

}  // namespace jaxe::fusion
