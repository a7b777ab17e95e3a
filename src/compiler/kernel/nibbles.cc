#include "compiler/kernel/nibbles.h"

#include "compiler/kernel/arithmetic.h"

namespace jaxe::kernel {
namespace {

constexpr int kTop = 28;

// Of a shift by a known amount, or else 0.
int64_t distance(Value shifted, Op op) {
  return shifted.node().op == op ? uniform_bits(operand(shifted, 1)).value_or(0) : 0;
}

}  // namespace

// After one mask for four fields, each takes a single shuffle of bytes. A shift would need a mask
// of its own.
Value nibble_at_top(Value value, Value count) {
  if (value.builder().is_gpu() || value.scalar() != DType::kS32 || value.lanes() < 4 ||
      count.constant_bits() != kTop || distance(value, Op::kShiftRight) != kTop) {
    return {};
  }
  const Value raised = as_unsigned(operand(value, 0));
  const int64_t raised_by = distance(raised, Op::kShiftLeft);
  if (raised_by % 4 != 0 || raised_by <= 0 || raised_by > kTop) return {};
  const Value words = operand(raised, 0);
  const Value bytes = reinterpret(words << raised_by % 8 & 0xF0F0F0F0U, DType::kU8);
  const int byte = 3 - static_cast<int>(raised_by / 8);
  std::vector<int> picks(bytes.lanes(), bytes.lanes());
  for (int top = 3; top < bytes.lanes(); top += 4) picks[top] = top - 3 + byte;
  return reinterpret(shuffle(bytes, splat(like(bytes, 0), bytes.lanes()), picks), DType::kU32);
}

}  // namespace jaxe::kernel
