#include "compiler/codegen/gpu/sort_passes.h"

#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"

namespace jaxe::codegen::gpu {

SortPasses::SortPasses(const FusionContext& context, int count)
    : context_(context),
      count_(count),
      dim_(context.hero().attributes.dimensions[0]),
      lines_(context.box) {
  lines_.dims[dim_] = 1;
  if (count == 1) return;
  for (const Array& output : context.outputs)
    scratch_.push_back(context.scratch.allocate(context.builder, output.dtype, lines() * length()));
}

Indices SortPasses::index_at(const Index& line, const Index& position) const {
  Indices index = index_in(lines_, line);
  index[dim_] = position;
  return index;
}

const std::vector<Array>& SortPasses::written_by(int pass) const {
  return (count_ - pass) % 2 == 1 ? context_.outputs : scratch_;
}

Numbers SortPasses::read(int pass, const Index& line, const Index& position) const {
  if (pass > 0) return load_all(context_.builder, written_by(pass - 1), line * length() + position);
  return context_.values.operands_at(context_.hero(), 0, context_.outputs.size(),
                                     index_at(line, position));
}

void SortPasses::write(int pass, const Index& line, const Index& position,
                       const Numbers& numbers) const {
  if (pass + 1 == count_) return context_.emit_epilogue({index_at(line, position)}, {numbers}, {});
  store_all(written_by(pass), line * length() + position, numbers);
}

// A pass by radix takes two launches, and reads its keys twice.
void emit_sort(const FusionContext& context) {
  const std::optional<SortKeys> keys = SortKeys::of(*context.hero().called[0]);
  const int64_t length = context.box.dims[context.hero().attributes.dimensions[0]];
  if (keys && length < (1 << 30) && 2 * merge_pass_count(context) > 3 * radix_pass_count(*keys))
    return emit_radix_sort(context, *keys);
  emit_merge_sort(context);
}

}  // namespace jaxe::codegen::gpu
