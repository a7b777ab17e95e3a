// Scatters. Unless their order cannot matter, the updates that meet in an element are all applied
// by one work-item, in the order of their indices.
#include "compiler/codegen/elemental/scatter_step.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/codegen/gpu/scatter_methods.h"

namespace jaxe::codegen::gpu {
namespace {

void apply_if_inside(const FusionContext& context, const Indices& index) {
  context.builder.when(scatter_destination(context, index).is_inside, 1,
                       [&] { scatter_apply(context, index); });
}

}  // namespace

Windows::Windows(const hlo::Instruction& scatter)
    : inside_(Box::whole(scatter.operands().back()->shape.dims)), across_(inside_) {
  for (int64_t dim = 0; dim < std::ssize(inside_.dims); ++dim) {
    (contains(scatter.attributes.indexing.window_dims, dim) ? across_ : inside_).dims[dim] = 1;
  }
}

Indices Windows::index_at(const Index& window, const Index& element) const {
  return index_in({index_in(across_, window), inside_.dims}, element);
}

void emit_scatter(const FusionContext& context) {
  const hlo::Instruction& scatter = context.hero();
  const Windows windows(scatter);
  if (scatter.attributes.indexing.unique_indices || windows.count() == 1) {
    const Box updates = Box::whole(scatter.operands().back()->shape.dims);
    return for_each_item(context, product(updates.dims), [&](const Index& item) {
      apply_if_inside(context, index_in(updates, item));
    });
  }
  const fusion::Unordered method = fusion::unordered_method(scatter, context.target);
  if (method != fusion::Unordered::kNo) return emit_unordered_scatter(context, method);
  if (scatter.attributes.indexing.indices_are_sorted && fusion::has_aligned_windows(scatter))
    return emit_sorted_scatter(context);
  if (fusion::has_aligned_windows(scatter)) {
    return for_each_item(context, windows.size(), [&](const Index& element) {
      context.builder.loop(windows.count(), [&](const Index& window) {
        apply_if_inside(context, windows.index_at(window, element));
      });
    });
  }
  // Windows that can overlap in part take turns in one work-group.
  context.builder.loop(windows.count(), [&](const Index& window) {
    for_each_in_group(context.builder, windows.size(), [&](const Index& element) {
      apply_if_inside(context, windows.index_at(window, element));
    });
    context.builder.barrier(kernel::Fence::kAll);
  });
}

}  // namespace jaxe::codegen::gpu
