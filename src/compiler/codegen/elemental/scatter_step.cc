#include "compiler/codegen/elemental/scatter_step.h"

#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {

Destination scatter_destination(const FusionContext& context, const Indices& place) {
  Value is_inside = context.builder.boolean(true);
  Indices index = fusion::update_destination(
      context.hero(), place, [&](const hlo::Instruction& source, const Indices& at, int64_t limit) {
        const Value start = convert(context.values.start_at(source, at), DType::kS64);
        is_inside = is_inside & (as_unsigned(start) <= limit);
        return context.values.start_reader()(source, at, limit);
      });
  Index position = fusion::position_in(context.hero(), index);
  return {std::move(index), std::move(position), is_inside};
}

Numbers scatter_combine(const FusionContext& context, const Numbers& current,
                        const Indices& place) {
  const size_t count = current.size();
  return call(*context.hero().called[0], current,
              context.values.operands_at(context.hero(), count + 1, count, place));
}

void scatter_apply(const FusionContext& context, const Indices& place, const Tail& tail) {
  const Index position = scatter_destination(context, place).position;
  const Numbers current = load_all(context.builder, context.outputs, position);
  store_all(context.outputs, position, scatter_combine(context, current, place), tail);
}

}  // namespace jaxe::codegen
