#include "compiler/tile/mma.h"

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::tile {
namespace {

using Elements = std::span<const Element>;

// XMX only cuts the spare bits off, which would make every product a little too small.
Value round_to_tf32(Value value) {
  return kernel::call(concat("intel_convert_tfloat32", value.lanes(), "_as_float", value.lanes()),
                      {value});
}

// What the built-in takes for one operand.
Value xmx_operand(const Mma& mma, Elements elements, int packing) {
  const DType dtype = elements[0].vector.dtype;
  if (mma.is_tf32()) return round_to_tf32(gather(elements).value);
  return pack(elements, integer_type(bit_width(dtype) * packing, !is_unsigned(dtype)));
}

Value word_of(const Mma& mma, Elements elements, int64_t number) {
  const Elements word = elements.subspan(number * mma.b_packing, mma.b_packing);
  return mma.b_packing == 1 ? gather(word).value : pack(word, DType::kU32);
}

// What one lane holds. Only 32-bit values can be shuffled as vectors.
Value from_lane(Value value, int lane) {
  Builder& builder = value.builder();
  if (value.lanes() > 1 && bit_width(value.scalar()) != 32) {
    const int half = value.lanes() / 2;
    return concatenate(from_lane(take_lanes(value, 0, half), lane),
                       from_lane(take_lanes(value, half, half), lane));
  }
  return builder.group_call("intel_sub_group_shuffle", value.type(),
                            {value, builder.integer(DType::kU32, lane)});
}

// A's word number `word` of K, from all rows.
Value column_of(const Mma& mma, Elements a, int word) {
  const int words = mma.k / mma.a_packing;
  std::vector<Value> column(mma.m);
  if (mma.kind == Mma::Kind::kPlain) {
    for (int row = 0; row < mma.m; ++row) column[row] = word_of(mma, a, row * words + word);
    return make_vector(column);
  }
  const Value held = mma.a_packing == 1 ? gather(a).value : pack(a, DType::kU32);
  if (mma.n == words) return from_lane(held, word);
  // Each register has two rows.
  std::vector<int> picks;
  for (int row = 0; row < mma.m; ++row) picks.push_back(row / 2 + row % 2 * held.lanes());
  const Value even = from_lane(held, word);
  return shuffle(even, from_lane(held, word + words), std::move(picks));
}

Value multiply_add(const Mma& mma, Value column, Value word, Value sums) {
  if (mma.builtin.empty()) return kernel::multiply_add(column, word, sums);
  std::vector<Value> products;
  for (int row = 0; row < mma.m; ++row)
    products.push_back(kernel::call(mma.builtin, {take_lanes(column, row), word}));
  return as_signed(as_unsigned(sums) + make_vector(products));
}

}  // namespace

void prepare_work_group(Builder& builder, const Mma& mma, const MmaTiling& tiling) {
  builder.set_group_size(tiling.sub_group_count() * mma.n);
  builder.require_sub_group(mma.sub_group_size());
}

Tile dot(const Mma& mma, const Tile& a, const Tile& b, Tile sums) {
  Builder& builder = sums.builder();
  const std::vector<Element> left = a.registers();
  const std::vector<Element> right = b.registers();
  const int64_t steps = a.dims()[1] / mma.k;
  const int64_t across = std::ssize(right) / steps / mma.k;
  const int64_t down = std::ssize(sums.fragments) / across;
  const MmaTiling tiling{{sums.dims()[0] / (down * mma.m), sums.dims()[1] / (across * mma.n)},
                         {down * mma.m, across * mma.n}};
  if (a.layout != mma_a(mma, tiling, a.dims()[1]) || b.layout != mma_b(mma, tiling, a.dims()[1]) ||
      sums.layout != mma_acc(mma, tiling) || a.dtype() != mma.a || b.dtype() != mma.b ||
      sums.dtype() != mma.accumulator) {
    internal("tiles do not suit the instruction that multiplies them");
  }
  builder.use(mma);
  const int64_t in_left = std::ssize(left) / steps / down;
  for (int64_t step = 0; step < steps; ++step) {
    const auto rows = [&](int64_t i) {
      return Elements(left).subspan((step * down + i) * in_left, in_left);
    };
    const auto column = [&](int64_t j) {
      return Elements(right).subspan((step * across + j) * mma.k, mma.k);
    };
    const auto sum = [&](int64_t i, int64_t j) -> Value& {
      return sums.fragments[i * across + j].value;
    };
    if (mma.kind == Mma::Kind::kXmx) {
      // XMX keeps B from one instruction to the next.
      for (int64_t j = 0; j < across; ++j) {
        for (int64_t i = 0; i < down; ++i) {
          sum(i, j) = builder.group_call(std::string(mma.builtin), sum(i, j).type(),
                                         {xmx_operand(mma, rows(i), mma.a_packing),
                                          xmx_operand(mma, column(j), mma.b_packing), sum(i, j)},
                                         true);
        }
      }
      continue;
    }
    for (int64_t i = 0; i < down; ++i) {
      for (int word = 0; word < mma.k / mma.a_packing; ++word) {
        const Value words = column_of(mma, rows(i), word);
        for (int64_t j = 0; j < across; ++j)
          sum(i, j) = multiply_add(mma, words, word_of(mma, column(j), word), sum(i, j));
      }
    }
  }
  return sums;
}

}  // namespace jaxe::tile
