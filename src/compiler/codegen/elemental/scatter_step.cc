#include "compiler/codegen/elemental/scatter_step.h"

#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {

Destination scatter_destination(const FusionContext& context, const Indices& index) {
  Value is_inside = context.builder.boolean(true);
  Indices target = fusion::update_destination(
      context.hero(), index, [&](const hlo::Instruction& source, const Indices& at, int64_t limit) {
        Value start = context.values.start_at(source, at);
        if (!context.builder.is_gpu() || limit > INT32_MAX) start = convert(start, DType::kS64);
        is_inside = is_inside & (as_unsigned(start) <= limit);
        return context.values.start_reader()(source, at, limit);
      });
  Index position = fusion::position_in(context.hero(), target);
  return {std::move(target), std::move(position), is_inside};
}

Numbers scatter_combine(const FusionContext& context, const Numbers& current,
                        const Indices& index) {
  const size_t count = current.size();
  return call(*context.hero().called[0], current,
              context.values.operands_at(context.hero(), count + 1, count, index));
}

void scatter_apply(const FusionContext& context, const Indices& index, const Tail& tail) {
  const Index position = scatter_destination(context, index).position;
  const Numbers current = load_all(context.builder, context.outputs, position);
  store_all(context.outputs, position, scatter_combine(context, current, index), tail);
}

}  // namespace jaxe::codegen
