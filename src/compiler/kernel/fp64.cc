#include "compiler/kernel/fp64.h"

#include <algorithm>

#include "compiler/kernel/arithmetic.h"

namespace jaxe::kernel {
namespace {

constexpr int kExtraBits = 52 - 23;
constexpr uint64_t kRebias = uint64_t{1023 - 127} << 52;
constexpr uint64_t kInfinity = uint64_t{0x7ff} << 52;
constexpr uint64_t kSign = uint64_t{1} << 63;
constexpr uint32_t kF32Smallest = 0x00800000;
constexpr uint32_t kF32Infinity = 0x7f800000;
constexpr uint32_t kF32Nan = 0x7fc00000;

constexpr Op kMoves[] = {Op::kConstant, Op::kSplat,    Op::kVector,   Op::kShuffle, Op::kSelect,
                         Op::kBitcast,  Op::kAllocate, Op::kVariable, Op::kGet,     Op::kSet};

}  // namespace

Value widen_by_bits(Value f32) {
  const Value bits = convert(as_unsigned(f32), DType::kU64);
  const Value magnitude = bits & 0x7fffffff;
  const Value moved = magnitude << kExtraBits;
  const Value wide = select(magnitude >= kF32Infinity, moved | kInfinity, moved + kRebias);
  return bitcast(select(magnitude < kF32Smallest, 0, wide) | ((bits << 32) & kSign), DType::kF64);
}

Value narrow_by_bits(Value f64, Rounding rounding) {
  constexpr uint64_t kLastPlace = uint64_t{1} << kExtraBits;
  const Value bits = as_unsigned(f64);
  const Value magnitude = bits & (kSign - 1);
  const Value rounded = rounding == Rounding::kOdd
                            ? magnitude | ((magnitude & (kLastPlace - 1)) + (kLastPlace - 1))
                            : magnitude + ((magnitude >> kExtraBits) & 1) + (kLastPlace / 2 - 1);
  const auto landmark = [](uint32_t narrow) { return kRebias + (uint64_t{narrow} << kExtraBits); };
  Value narrow = convert((rounded - kRebias) >> kExtraBits, DType::kU32);
  narrow = select(magnitude < landmark(kF32Smallest) - kLastPlace / 2, 0, narrow);
  narrow = select(rounded >= landmark(kF32Infinity), kF32Infinity, narrow);
  narrow = select(magnitude > kInfinity, kF32Nan, narrow);
  return bitcast(narrow | convert((bits & kSign) >> 32, DType::kU32), DType::kF32);
}

bool is_fp64_arithmetic(const Function& function, const Node& node) {
  if (is_access(node.op) || std::ranges::count(kMoves, node.op) > 0) return false;
  return node.type.scalar == DType::kF64 || std::ranges::any_of(node.operands, [&](int id) {
           return function.nodes[id].type.scalar == DType::kF64;
         });
}

void do_without_fp64(Function& function) {
  if (std::ranges::any_of(function.nodes,
                          [&](const Node& node) { return is_fp64_arithmetic(function, node); })) {
    function.attributes.features.add(Feature::kEmulatedFp64);
    return;
  }
  const auto retype = [](DType& scalar) {
    if (scalar == DType::kF64) scalar = DType::kU64;
  };
  for (Node& node : function.nodes) retype(node.type.scalar);
  for (Buffer& buffer : function.buffers) retype(buffer.scalar);
}

}  // namespace jaxe::kernel
