// The k best of each line, kept in a sorted list that most elements never enter. Ties go to the
// lower position.
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

using kernel::below;

// Puts an item of key and position into the list, at `last` or before it.
void insert(Builder& builder, const std::vector<Array>& list, int64_t k, Value last,
            const Numbers& item) {
  const kernel::Variable hole(last, 1);
  builder.forever(k / 2, [&] {
    const Value here = hole.get();
    builder.leave_loop_if(here == 0);
    const Index slot = builder.index_of(here, below(k));
    const Numbers above = load_all(builder, list, slot - 1);
    builder.leave_loop_if(above[0].value >= item[0].value);
    store_all(list, slot, above);
    hole.set(here - 1);
  });
  store_all(list, builder.index_of(hole.get(), below(k)), item);
}

}  // namespace

void emit_top_k(const FusionContext& context) {
  Builder& builder = context.builder;
  const hlo::Instruction& input = *context.hero().operand(0);
  const int64_t k = context.hero().attributes.k;
  const int64_t length = input.shape.dims.back();
  const DType key_type = kernel::bits_type(input.shape.dtype);
  Box lines = context.box;
  lines.dims.back() = 1;
  loop_nest(
      context, lines, {lines.dims.size(), lines.dims.size(), 1}, {}, [&](const Iteration& line) {
        const auto index_at = [&](const Index& position) {
          Indices index = line.indices[0];
          index.back() = position;
          return index;
        };
        const std::vector<Array> list{Array::allocate(builder, key_type, k),
                                      Array::allocate(builder, DType::kS32, k)};
        builder.loop(length, [&](const Index& index) {
          const Value position = convert(evaluate(builder, index), DType::kS32);
          Value key = sort_key(context.values.at(input, index_at(index)));
          if (!context.hero().attributes.largest) key = ~key;
          const kernel::Variable enters(position < k, 1);
          builder.when(position >= k, 1,
                       [&] { enters.set(key > list[0].load(builder, k - 1).value); });
          constexpr double kEntryChance = 0.1;
          builder.when(enters.get(), kEntryChance, [&] {
            insert(builder, list, k, min(position, like(position, k - 1)),
                   {{key_type, key}, {DType::kS32, position}});
          });
        });
        builder.loop(k, [&](const Index& rank) {
          const Number position = list[1].load(builder, rank);
          const Number best =
              context.values.at(input, index_at(builder.index_of(position.value, below(length))));
          context.emit_epilogue({index_at(rank)}, {{best, position}}, {});
        });
      });
}

}  // namespace jaxe::codegen::cpu
