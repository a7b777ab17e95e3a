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
constexpr int64_t kOwnedStripeBytes = 1024;

class ScatterEmitter {
 public:
  explicit ScatterEmitter(const FusionContext& context)
      : context_(context),
        scatter_(context.hero()),
        indexing_(scatter_.attributes.indexing),
        dims_(scatter_.operands().back()->shape.dims),
        batch_dims_(other_dims(std::ssize(dims_), indexing_.window_dims)) {}

  void emit() const {
    Box box = Box::whole(dims_);
    if (const std::optional<int64_t> dim = independent_dim()) {
      box.dims[*dim] = 1;
      return context_.parallel_for(dims_[*dim], [&](const Index& position) {
        box.origin[*dim] = position;
        scatter_box(box, std::nullopt);
      });
    }
    const bool can_own = !indexing_.index_map.empty() &&
                         contains(indexing_.collapsed_dims, indexing_.index_map[0]) &&
                         product(pick(dims_, indexing_.window_dims)) >= kMinOwnedWindow;
    if (!can_own) return scatter_box(box, std::nullopt);
    context_.parallel_for(context_.target.compute_units,
                          [&](const Index& owner) { scatter_box(box, owner); });
  }

 private:
  // A dimension of the updates whose positions never meet in the result.
  std::optional<int64_t> independent_dim() const {
    const int64_t operand_rank = std::ssize(fusion::result_dims(scatter_));
    const Dims spanned = fusion::spanned_dims(indexing_, operand_rank);
    Dims candidates;
    for (const int64_t dim : indexing_.indices_batching_dims) {
      candidates.push_back(batch_dims_[dim > indexing_.index_vector_dim ? dim - 1 : dim]);
    }
    for (size_t i = 0; i < spanned.size(); ++i) {
      // The innermost dimension is for the vectors.
      if (!contains(indexing_.index_map, spanned[i]) && spanned[i] != operand_rank - 1) {
        candidates.push_back(indexing_.window_dims[i]);
      }
    }
    const auto found = std::find_if(candidates.begin(), candidates.end(),
                                    [&](int64_t dim) { return dims_[dim] > 1; });
    return found == candidates.end() ? std::nullopt : std::optional(*found);
  }

  Value is_wanted(const Indices& corner, const std::optional<Index>& owner) const {
    const Destination destination = scatter_destination(context_, corner);
    if (!owner) return destination.is_inside;
    const int64_t dim = indexing_.index_map[0];
    const int64_t row_bytes = row_major_strides(fusion::result_dims(scatter_))[dim] *
                              byte_width(context_.outputs[0].dtype);
    const Index stripe = destination.index[dim] / ceil_div(kOwnedStripeBytes, row_bytes);
    return destination.is_inside &
           within(context_.builder, stripe % context_.target.compute_units - *owner, {0, 0}).holds;
  }

  void combine_window(const Box& window) const {
    const std::vector<Vectorization> options = vectorizations(window.dims, context_.target);
    context_.emit_cheapest(options.size(), [&](size_t option) {
      loop_nest(context_, window, options[option], {.is_parallel = false},
                [&](const Iteration& iteration) {
                  for (const Indices& index : iteration.indices)
                    scatter_apply(context_, index, iteration.tail);
                });
    });
  }

  void scatter_box(const Box& box, const std::optional<Index>& owner) const {
    for_each_index(context_.builder, pick(box.dims, batch_dims_), [&](const Indices& batch) {
      Box window = box;
      for (size_t i = 0; i < batch.size(); ++i) {
        window.origin[batch_dims_[i]] = window.origin[batch_dims_[i]] + batch[i];
        window.dims[batch_dims_[i]] = 1;
      }
      context_.builder.when(is_wanted(window.origin, owner), 1, [&] { combine_window(window); });
    });
  }

  const FusionContext& context_;
  const hlo::Instruction& scatter_;
  const hlo::IndexingDims& indexing_;
  const Dims& dims_;  // of the updates
  Dims batch_dims_;
};

}  // namespace

void emit_scatter(const FusionContext& context) { ScatterEmitter(context).emit(); }

}  // namespace jaxe::codegen::cpu
