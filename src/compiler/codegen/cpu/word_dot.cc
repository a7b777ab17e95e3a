#include "compiler/codegen/cpu/word_dot.h"

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

bool can_take(const Mma& mma, DType operand) {
  if (is_float(mma.a)) return operand == mma.a;
  return operand == mma.b || (is_integer(operand) && bit_width(operand) <= 8);
}

// Narrower integers are the low bits of the instruction's sums.
bool can_give(const Mma& mma, DType sums) {
  return sums == mma.accumulator ||
         (is_integer(mma.accumulator) && is_integer(sums) && bit_width(sums) <= 32);
}

Value emulate(const Mma& mma, Value a, Value b, Value sums) {
  for (int i = 0; i < mma.k; ++i) {
    const auto element = [&](Value word, DType dtype) {
      const Value offset = like(word, i * bit_width(dtype));
      return convert(kernel::from_field(dtype, word, offset), mma.accumulator).value;
    };
    sums = kernel::multiply_add(element(a, mma.a), element(b, mma.b), sums);
  }
  return sums;
}

}  // namespace

std::optional<WordDot> WordDot::of(const FusionContext& context, int row_operand) {
  const hlo::Instruction& hero = context.hero();
  const DType rows = hero.operand(row_operand)->shape.dtype;
  const DType columns = hero.operand(1 - row_operand)->shape.dtype;
  Target target = context.target;
  if (context.options.emulates_dots)
    target.features = Features::of({Feature::kBf16Dot512, Feature::kByteDot512});
  for (const Mma& mma : mma_table(target)) {
    if (!can_take(mma, rows) || !can_take(mma, columns) ||
        !can_give(mma, kernel::arithmetic_type(hero.shape.dtype))) {
      continue;
    }
    WordDot dot;
    dot.mma_ = mma;
    dot.row_operand_ = row_operand;
    dot.is_row_first_ = mma.a == mma.b || is_signed(columns);
    dot.flips_ = mma.a != mma.b && is_signed(rows) == is_signed(columns);
    dot.is_emulated_ = context.options.emulates_dots;
    return dot;
  }
  return std::nullopt;
}

Value WordDot::word(const MatmulView& view, int operand, const Index& position,
                    const Index& step) const {
  const int count = mma_.k;
  const auto bits_at = [&](const Index& k) {
    Value bits = to_bits(convert(view.element(operand, position, k), mma_.b));
    if (view.k_size() % count == 0) return bits;
    return select(within(bits.builder(), k, kernel::below(view.k_size())).holds, bits,
                  like(bits, 0));
  };
  Builder& builder = view.builder();
  const kernel::LanePattern steps = lane_pattern(builder, resolve(step));
  Value words;
  if (steps.is_contiguous() && steps.lanes >= count) {
    std::vector<Value> pieces;
    for (int i = 0; i < count; ++i) {
      const Index k = steps.first * count + i * steps.lanes + builder.lane(steps.lanes);
      pieces.push_back(reinterpret(splat(bits_at(k), steps.lanes), DType::kU32));
    }
    for (size_t next = 0; next + 1 < pieces.size(); next += 2)
      pieces.push_back(concatenate(pieces[next], pieces[next + 1]));
    words = pieces.back();
  } else {
    for (int i = 0; i < count; ++i) {
      const Value part = convert(bits_at(step * count + i), DType::kU32) << i * bit_width(mma_.b);
      words = i == 0 ? part : words | part;
    }
  }
  return flips_ && operand == row_operand_ ? words ^ flipped_bits() : words;
}

Value WordDot::multiply_add(Value row, Value column, Value sums) const {
  const Value a = splat(is_row_first_ ? row : column, mma_.n);
  const Value b = splat(is_row_first_ ? column : row, mma_.n);
  if (is_emulated_) return emulate(mma_, a, b, sums);
  sums.builder().use(mma_);
  return kernel::call(mma_.builtin, {sums, a, b});
}

}  // namespace jaxe::codegen::cpu
