// Scatter with any combiner. Every element takes its updates from one task, in the order of the
// indices, so there are no atomics and the result always repeats.
#include <algorithm>
#include <optional>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/elemental/scatter_step.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

// Tasks that all scan the indices gain only if a window is this much work.
constexpr int64_t kMinOwnedWindow = 16;

// How the tasks share the work. By default one does it all.
struct ScatterConfig {
  // They share the positions of this dimension of the updates,
  std::optional<int64_t> shared_dim;
  // or so many of them each read all the indices, and own stripes of the result in turn.
  int owners = 0;
  int64_t stripe_bytes = 1024;
};

// A dimension of the updates whose positions never meet in the result.
std::optional<int64_t> independent_dim(const hlo::Instruction& scatter) {
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  const Dims& dims = scatter.operands().back()->shape.dims;
  const Dims batch_dims = other_dims(std::ssize(dims), indexing.window_dims);
  const int64_t operand_rank = std::ssize(fusion::result_dims(scatter));
  const Dims spanned = fusion::spanned_dims(indexing, operand_rank);
  Dims independent;
  for (const int64_t dim : indexing.indices_batching_dims) {
    independent.push_back(batch_dims[dim > indexing.index_vector_dim ? dim - 1 : dim]);
  }
  for (size_t i = 0; i < spanned.size(); ++i) {
    // The innermost dimension is for the vectors.
    if (!contains(indexing.index_map, spanned[i]) && spanned[i] != operand_rank - 1) {
      independent.push_back(indexing.window_dims[i]);
    }
  }
  const auto found = std::find_if(independent.begin(), independent.end(),
                                  [&](int64_t dim) { return dims[dim] > 1; });
  return found == independent.end() ? std::nullopt : std::optional(*found);
}

std::vector<ScatterConfig> candidates(const hlo::Instruction& scatter, const Target& target) {
  if (const std::optional<int64_t> dim = independent_dim(scatter)) return {{.shared_dim = dim}};
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  const Dims window = pick(scatter.operands().back()->shape.dims, indexing.window_dims);
  const bool can_own = !indexing.index_map.empty() &&
                       contains(indexing.collapsed_dims, indexing.index_map[0]) &&
                       product(window) >= kMinOwnedWindow;
  return {{.owners = can_own ? target.compute_units : 0}};
}

class ScatterEmitter {
 public:
  ScatterEmitter(const FusionContext& context, const ScatterConfig& config)
      : context_(context),
        config_(config),
        scatter_(context.hero()),
        indexing_(scatter_.attributes.indexing),
        dims_(scatter_.operands().back()->shape.dims),
        batch_dims_(other_dims(std::ssize(dims_), indexing_.window_dims)) {}

  void emit() const {
    Box box = Box::whole(dims_);
    if (const std::optional<int64_t> dim = config_.shared_dim) {
      box.dims[*dim] = 1;
      if (batch_dims_.empty() || *dim > batch_dims_.back()) return share_windows(box, *dim);
      return context_.parallel_for(dims_[*dim], [&](const Index& position) {
        box.origin[*dim] = position;
        scatter_box(box, std::nullopt);
      });
    }
    if (config_.owners == 0) return scatter_box(box, std::nullopt);
    context_.parallel_for(config_.owners, [&](const Index& owner) { scatter_box(box, owner); });
  }

 private:
  // Each task takes one stretch of every window, so that it reads whole cache lines in order.
  void share_windows(const Box& box, int64_t dim) const {
    const int64_t stretch = ceil_div(dims_[dim], context_.target.compute_units);
    context_.parallel_for(ceil_div(dims_[dim], stretch), [&](const Index& task) {
      for_each_window(box, std::nullopt, [&](Box window) {
        bounded_loop(context_.builder, task * stretch, stretch, dims_[dim], [&](const Index& step) {
          window.origin[dim] =
              narrow(context_.builder, task * stretch + step, kernel::below(dims_[dim]));
          combine_window(window);
        });
      });
    });
  }

  Value is_wanted(const Indices& corner, const std::optional<Index>& owner) const {
    const Destination destination = scatter_destination(context_, corner);
    if (!owner) return destination.is_inside;
    const int64_t dim = indexing_.index_map[0];
    const int64_t row_bytes = row_major_strides(fusion::result_dims(scatter_))[dim] *
                              byte_width(context_.outputs[0].dtype);
    const Index stripe = destination.index[dim] / ceil_div(config_.stripe_bytes, row_bytes);
    return destination.is_inside &
           within(context_.builder, stripe % config_.owners - *owner, {0, 0}).holds;
  }

  void combine_window(const Box& window) const {
    cheapest_loop_nest(context_, window, {.is_parallel = false}, [&](const Iteration& iteration) {
      for (const Indices& index : iteration.indices) scatter_apply(context_, index, iteration.tail);
    });
  }

  void scatter_box(const Box& box, const std::optional<Index>& owner) const {
    for_each_window(box, owner, [&](const Box& window) { combine_window(window); });
  }

  void for_each_window(const Box& box, const std::optional<Index>& owner,
                       const std::function<void(const Box&)>& body) const {
    for_each_index(context_.builder, pick(box.dims, batch_dims_), [&](const Indices& batch) {
      Box window = box;
      for (size_t i = 0; i < batch.size(); ++i) {
        window.origin[batch_dims_[i]] = window.origin[batch_dims_[i]] + batch[i];
        window.dims[batch_dims_[i]] = 1;
      }
      context_.builder.when(is_wanted(window.origin, owner), 1, [&] { body(window); });
    });
  }

  const FusionContext& context_;
  const ScatterConfig config_;
  const hlo::Instruction& scatter_;
  const hlo::IndexingDims& indexing_;
  const Dims& dims_;  // of the updates
  Dims batch_dims_;
};

}  // namespace

void emit_scatter(const FusionContext& context) {
  ScatterEmitter(context, candidates(context.hero(), context.target).front()).emit();
}

}  // namespace jaxe::codegen::cpu
