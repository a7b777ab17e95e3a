#include "compiler/kernel/arithmetic.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/shape.h"
#include "compiler/kernel/fp64.h"

namespace jaxe::kernel {
namespace {

bool is_comparison(Op op) {
  return op == Op::kEqual || op == Op::kNotEqual || op == Op::kLess || op == Op::kLessEqual;
}

// The OpenCL compiler folds the rest. These matter here, because constant conditions and positions
// decide what code is generated at all.
std::optional<Value> fold(Op op, Value a, Value b) {
  if (is_float(a.scalar())) return std::nullopt;
  const std::optional<int64_t> x = a.constant_bits();
  const std::optional<int64_t> y = b.constant_bits();
  if (a.scalar() == DType::kPred && (op == Op::kAnd || op == Op::kOr)) {
    const int64_t neutral = op == Op::kAnd ? 1 : 0;
    if (x) return *x == neutral ? b : a;
    if (y) return *y == neutral ? a : b;
  }
  if (x && y && is_comparison(op) && a.scalar() != DType::kU64) {
    const bool equal = *x == *y;
    if (op == Op::kEqual || op == Op::kNotEqual)
      return a.builder().boolean(equal == (op == Op::kEqual));
    return a.builder().boolean(*x < *y || (equal && op == Op::kLessEqual));
  }
  if (y == 0 &&
      (op == Op::kAdd || op == Op::kSubtract || op == Op::kShiftLeft || op == Op::kShiftRight)) {
    return a;
  }
  if (y == 1 && op == Op::kMultiply) return a;
  return std::nullopt;
}

}  // namespace

Value binary(Op op, Value a, Value b) {
  if (a.scalar() != b.scalar()) {
    internal("kernel operands of types ", name_of(a.scalar()), " and ", name_of(b.scalar()));
  }
  if (const std::optional<Value> folded = fold(op, a, b)) return *folded;
  const int lanes = std::max(a.lanes(), b.lanes());
  const Type type{is_comparison(op) ? DType::kPred : a.scalar(), lanes};
  return a.builder().pure({op, type, {splat(a, lanes).id(), splat(b, lanes).id()}});
}

Value operator~(Value a) {
  if (a.scalar() == DType::kPred && a.constant_bits()) {
    return a.builder().boolean(a.constant_bits() == 0);
  }
  return a.builder().pure({Op::kNot, a.type(), {a.id()}});
}

Value operator-(Value a) { return a.builder().pure({Op::kNegate, a.type(), {a.id()}}); }

Value select(Value condition, Value if_true, Value if_false) {
  if (const std::optional<int64_t> known = condition.constant_bits()) {
    return *known != 0 ? if_true : if_false;
  }
  if (if_true.id() == if_false.id()) return if_true;
  const int lanes = std::max({condition.lanes(), if_true.lanes(), if_false.lanes()});
  if (condition.builder().is_gpu() && condition.lanes() == 1) {
    const Value words = in_words(splat(if_true, lanes));
    if (words.scalar() != if_true.scalar())
      return reinterpret(select(condition, words, in_words(splat(if_false, lanes))),
                         if_true.scalar());
    // A scalar condition can become a branch round the load of a vector, which is then awaited.
    condition = splat(condition, lanes);
  }
  return condition.builder().pure(
      {Op::kSelect,
       {if_true.scalar(), lanes},
       {condition.id(), splat(if_true, lanes).id(), splat(if_false, lanes).id()}});
}

Value clamp(Value value, Range range) {
  return min(max(value, like(value, range.lo)), like(value, range.hi));
}

Value operand(Value of, size_t i) { return {&of.builder(), of.node().operands[i]}; }

std::optional<int64_t> uniform_bits(Value value) {
  return (value.node().op == Op::kSplat ? operand(value, 0) : value).constant_bits();
}

Value before_narrowing(Value value) {
  if (value.node().op != Op::kConvert || bit_width(value.scalar()) != 8) return {};
  const Value wide = operand(value, 0);
  const Op op = wide.node().op;
  if (wide.scalar() != DType::kS32 || (op != Op::kAnd && op != Op::kShiftRight)) return {};
  const int64_t known = uniform_bits(operand(wide, 1)).value_or(-1);
  const bool fits = op == Op::kAnd ? known >= 0 && known <= INT8_MAX
                                   : known >= 24 && known < 32 && is_signed(value.scalar());
  return fits ? wide : Value();
}

Value convert(Value value, DType scalar) {
  Builder& builder = value.builder();
  if (value.scalar() == scalar) return value;
  if (const Value wide = before_narrowing(value); wide.is_set()) return convert(wide, scalar);
  if (scalar == DType::kPred) return value != 0;
  if (value.scalar() == DType::kPred) {
    const Value zero = builder.constant_from_bits(scalar, 0);
    return select(value, 1, zero);
  }
  const std::optional<int64_t> bits = value.constant_bits();
  if (bits && is_integer(value.scalar()) && is_integer(scalar))
    return builder.integer(scalar, *bits);
  if (!builder.has_fp64() && is_float(value.scalar()) && is_float(scalar))
    return scalar == DType::kF64 ? widen_by_bits(value)
                                 : narrow_by_bits(value, Rounding::kNearestEven);
  return builder.pure({Op::kConvert, {scalar, value.lanes()}, {value.id()}});
}

Value bitcast(Value value, DType scalar) { return reinterpret(value, scalar); }

Value reinterpret(Value value, DType scalar) {
  Builder& builder = value.builder();
  const Type type{scalar, static_cast<int>(value.type().bytes() / byte_width(scalar))};
  if (value.node().op == Op::kBitcast) value = {&builder, value.node().operands[0]};
  if (value.scalar() == scalar) return value;
  if (const std::optional<int64_t> bits = value.constant_bits(); bits && type.lanes == 1) {
    return builder.constant_from_bits(scalar, *bits);
  }
  return builder.pure({Op::kBitcast, type, {value.id()}});
}

Value in_words(Value value) {
  const bool is_narrow = is_integer(value.scalar()) && bit_width(value.scalar()) < 32;
  return is_narrow && value.type().bytes() % 4 == 0 ? reinterpret(value, DType::kU32) : value;
}

Value as_unsigned(Value value) {
  return bitcast(value, integer_type(bit_width(value.scalar()), false));
}

Value as_signed(Value value) {
  return bitcast(value, integer_type(bit_width(value.scalar()), true));
}

Value call(std::string_view callee, std::vector<Value> arguments) {
  Node node{Op::kCall, arguments[0].type()};
  node.callee = callee;
  for (const Value argument : arguments)
    node.type.lanes = std::max(node.type.lanes, argument.lanes());
  for (const Value argument : arguments) {
    node.operands.push_back(splat(argument, node.type.lanes).id());
  }
  return arguments[0].builder().pure(std::move(node));
}

Value multiply_add(Value a, Value b, Value c) {
  if (is_float(a.scalar())) return call("fma", {a, b, c});
  return bitcast(as_unsigned(a) * as_unsigned(b) + as_unsigned(c), a.scalar());
}

Value splat(Value value, int lanes) {
  if (value.lanes() == lanes) return value;
  if (value.lanes() != 1) internal("vectors of ", value.lanes(), " and ", lanes, " lanes meet");
  return value.builder().pure({Op::kSplat, {value.scalar(), lanes}, {value.id()}});
}

Value make_vector(std::span<const Value> lanes) {
  Node node{Op::kVector, {lanes[0].scalar(), static_cast<int>(lanes.size())}};
  for (const Value lane : lanes) node.operands.push_back(lane.id());
  return lanes[0].builder().pure(std::move(node));
}

Value shuffle(Value a, Value b, std::vector<int> picks) {
  Node node{Op::kShuffle, {a.scalar(), static_cast<int>(picks.size())}, {a.id(), b.id()}};
  node.picks = std::move(picks);
  return a.builder().pure(std::move(node));
}

Value take_lanes(Value value, int first, int count) {
  if (value.lanes() == 1 || value.lanes() == count) return splat(value, count);
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return shuffle(value, value, std::move(picks));
}

Value concatenate(Value a, Value b) {
  if (a.lanes() == 1) return make_vector(std::array{a, b});
  const auto source = [](Value value) {
    return value.node().op == Op::kBitcast ? Value(&value.builder(), value.node().operands[0])
                                           : value;
  };
  // Words that were taken apart stay whole.
  if (source(a).type() == source(b).type() && source(a).lanes() < a.lanes())
    return reinterpret(concatenate(source(a), source(b)), a.scalar());
  // The two halves of a vector are that vector.
  const Node first = source(a).node();
  const Node second = source(b).node();
  if (first.op == Op::kShuffle && second.op == Op::kShuffle && first.operands == second.operands) {
    std::vector<int> picks = first.picks;
    picks.insert(picks.end(), second.picks.begin(), second.picks.end());
    const Value whole(&a.builder(), first.operands[0]);
    if (std::ranges::equal(picks, iota_dims(whole.lanes()))) return reinterpret(whole, a.scalar());
  }
  std::vector<int> picks(2 * static_cast<size_t>(a.lanes()));
  std::iota(picks.begin(), picks.end(), 0);
  return shuffle(a, b, std::move(picks));
}

// Zipping the first half of the vectors with the second, once for each bit of the width.
std::vector<Value> transpose(std::vector<Value> vectors) {
  const int lanes = static_cast<int>(vectors.size());
  for (int done = 1; done < lanes; done *= 2) {
    std::vector<Value> zipped;
    for (int i = 0; i < lanes; ++i) {
      std::vector<int> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = (i % 2 * lanes + lane) / 2 + lane % 2 * lanes;
      zipped.push_back(shuffle(vectors[i / 2], vectors[i / 2 + lanes / 2], std::move(picks)));
    }
    vectors = std::move(zipped);
  }
  return vectors;
}

}  // namespace jaxe::kernel
