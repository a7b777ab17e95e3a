#include "compiler/tile/reduce.h"

#include <bit>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::tile {
namespace {

Value shuffle_xor(Value value, int64_t distance) {
  Builder& builder = value.builder();
  const DType scalar = value.scalar();
  const bool is_narrow = scalar == DType::kPred || bit_width(scalar) < 32;
  const Value wide = is_narrow ? convert(value, DType::kU32) : as_unsigned(value);
  const Value moved = builder.group_call("intel_sub_group_shuffle_xor", wide.type(),
                                         {wide, builder.integer(DType::kU32, distance)});
  return is_narrow ? convert(moved, scalar) : bitcast(moved, scalar);
}

}  // namespace

Numbers all_reduce(Numbers numbers, int64_t spacing, int64_t count, int sub_group_size,
                   const Combiner& combine) {
  Builder& builder = numbers[0].value.builder();
  if (count > 1 && !std::has_single_bit<uint64_t>(spacing * count))
    internal("work-items are reduced only in powers of two");
  int64_t distance = spacing;
  const int64_t end = spacing * count;
  for (; distance < std::min<int64_t>(sub_group_size, end); distance *= 2) {
    builder.require_sub_group(sub_group_size);
    numbers = combine(numbers,
                      map_parts(numbers, [&](Value part) { return shuffle_xor(part, distance); }));
  }
  if (distance >= end) return numbers;
  const int64_t items = builder.function().attributes.group_size;
  const std::vector<kernel::Array> shared = local_arrays(builder, numbers, items);
  const Index item = builder.work_item();
  for (; distance < end; distance *= 2) {
    store_all(shared, item, numbers);
    builder.barrier();
    const Index partner =
        builder.index_of(evaluate(builder, item) ^ distance, kernel::below(items));
    numbers = combine(numbers, load_all(builder, shared, partner));
    builder.barrier();
  }
  return numbers;
}

Tile reduce(const Tile& tile, int dim, const Number& identity, const Combiner& combine) {
  Builder& builder = tile.builder();
  const Layout& layout = tile.layout;
  Layout result = slice(layout, dim);
  const Holder holder = layout.holder(builder);
  const std::vector<Element> registers = tile.registers();
  Numbers totals(result.registers());
  for (int64_t number = 0; number < layout.registers(); ++number) {
    const Index position = layout.index(holder, number)[dim];
    const Number next = select(within(builder, position, kernel::below(layout.dims[dim])).holds,
                               gather({&registers[number], 1}), identity);
    Number& total = totals[register_in_slice(layout, dim, number)];
    total = total.value.is_set() ? combine({total}, {next})[0] : next;
  }

  // All lines cross the work-items together, and so share their barriers.
  const Combiner combine_each = [&](const Numbers& a, const Numbers& b) {
    Numbers both;
    for (size_t i = 0; i < a.size(); ++i) both.push_back(combine({a[i]}, {b[i]})[0]);
    return both;
  };
  int64_t spacing = 1;
  for (const Level level : {Level::kLane, Level::kSubGroup}) {
    for (const Digit& digit : layout.digits) {
      if (digit.level != level) continue;
      if (digit.dim == dim) {
        totals = all_reduce(std::move(totals), spacing, digit.size,
                            builder.function().attributes.sub_group_size, combine_each);
      }
      spacing *= digit.size;
    }
  }
  std::vector<Element> elements;
  for (const Number& total : totals) elements.push_back({total});
  return Tile::of(std::move(result), elements);
}

}  // namespace jaxe::tile
