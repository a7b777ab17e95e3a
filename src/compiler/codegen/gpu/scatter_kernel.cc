// Scatter with any combiner and no atomics: the updates that meet in an element are all applied by
// one work-item, in the order of their indices.
#include "compiler/codegen/elemental/scatter_step.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

// The updates as a list of windows.
class Windows {
 public:
  explicit Windows(const hlo::Instruction& scatter)
      : inside_(Box::whole(scatter.operands().back()->shape.dims)), across_(inside_) {
    for (int64_t dim = 0; dim < std::ssize(inside_.dims); ++dim) {
      (contains(scatter.attributes.indexing.window_dims, dim) ? across_ : inside_).dims[dim] = 1;
    }
  }

  int64_t count() const { return product(across_.dims); }
  int64_t size() const { return product(inside_.dims); }
  Indices index_at(const Index& window, const Index& element) const {
    return index_in({index_in(across_, window), inside_.dims}, element);
  }

 private:
  Box inside_;
  Box across_;
};

void apply_if_inside(const FusionContext& context, const Indices& index) {
  context.builder.when(scatter_destination(context, index).is_inside, 1,
                       [&] { scatter_apply(context, index); });
}

// Windows with one destination are neighbours, and the first of them takes in the rest.
void scatter_runs(const FusionContext& context, const Windows& windows) {
  Builder& builder = context.builder;
  const kernel::Range all = kernel::below(windows.count());
  const DType key_type = kernel::index_type({-1, context.outputs[0].buffer.count});
  const auto key_of = [&](const Index& window) {
    const Destination destination = scatter_destination(context, windows.index_at(window, 0));
    return select(~destination.is_inside, -1,
                  convert(evaluate(builder, destination.position), key_type));
  };
  for_each_item(context, windows.count() * windows.size(), [&](const Index& item) {
    const Index first = item / windows.size();
    const Index element = item % windows.size();
    const Value key = key_of(first);
    const Value leads = within(builder, first, {0, 0}).holds | (key != key_of(first - 1));
    builder.when(leads & (key >= 0), 1, [&] {
      const Index position =
          scatter_destination(context, windows.index_at(first, element)).position;
      const kernel::NumberVariables total(load_all(builder, context.outputs, position), 1);
      builder.loop(first, windows.count(), 1, [&](const Index& window) {
        builder.leave_loop_if(key_of(assume(window, all)) != key);
        total.set(scatter_combine(context, total.get(), windows.index_at(window, element)));
      });
      store_all(context.outputs, position, total.get());
    });
  });
}

}  // namespace

void emit_scatter(const FusionContext& context) {
  const hlo::Instruction& scatter = context.hero();
  const Windows windows(scatter);
  if (scatter.attributes.indexing.unique_indices || windows.count() == 1) {
    const Box updates = Box::whole(scatter.operands().back()->shape.dims);
    return for_each_item(context, product(updates.dims), [&](const Index& item) {
      apply_if_inside(context, index_in(updates, item));
    });
  }
  if (scatter.attributes.indexing.indices_are_sorted && fusion::has_aligned_windows(scatter))
    return scatter_runs(context, windows);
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
