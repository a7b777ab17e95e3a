// The ways in which a GPU applies updates that may meet. All of them repeat bit for bit.
#pragma once

#include "compiler/codegen/fusion_context.h"
#include "compiler/fusion/gpu_scatters.h"

namespace jaxe::codegen::gpu {

// The updates as a list of windows.
class Windows {
 public:
  explicit Windows(const hlo::Instruction& scatter);

  int64_t count() const { return product(across_.dims); }
  int64_t size() const { return product(inside_.dims); }
  Indices index_at(const Index& window, const Index& element) const;

 private:
  Box inside_;
  Box across_;
};

void emit_unordered_scatter(const FusionContext& context, fusion::Unordered method);
// Windows with one destination are neighbours.
void emit_sorted_scatter(const FusionContext& context);

}  // namespace jaxe::codegen::gpu
