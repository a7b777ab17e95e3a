// A dot or convolution as both schedules see it: a batch of matmuls, in which each operand is
// indexed by a position among its own dimensions and a step of K.
#pragma once

#include <array>
#include <optional>

#include "compiler/codegen/fusion_context.h"
#include "compiler/fusion/contraction.h"

namespace jaxe::codegen {

class MatmulView {
 public:
  explicit MatmulView(const FusionContext& context);

  Builder& builder() const { return context_.builder; }
  int64_t batches() const { return product(dims_with(fusion::Contraction::Role::kBatch)); }
  int64_t k_size() const { return product(reduced_dims()); }
  const Dims& reduced_dims() const { return contraction_.reduced_dims(); }
  // The fusion's box, with 1 for each dimension that is not the operand's own.
  Dims own_dims(int operand) const;
  int64_t extent(int operand) const { return product(own_dims(operand)); }
  // What the sums are kept in.
  DType scalar() const { return scalar_; }

  void set_batch(const Index& batch) { batch_ = batch; }
  Indices space_index(const std::array<Index, 2>& positions) const;
  Indices operand_index(int operand, const Index& position, const Index& step) const;
  // Positions and steps past the end give unspecified values.
  Number element(int operand, const Index& position, const Index& step) const;
  Value wide_element(int operand, const Index& position, const Index& step) const;
  // Takes sums through the rest of the fusion. There is a position for each operand.
  void emit_epilogue(const std::array<Index, 2>& positions, Value sums, const Tail& tail) const;

  // How far apart in memory an operand's elements are over the first `count` steps of K, or
  // of its own positions; nothing if unevenly, or if they are computed.
  std::optional<int64_t> spacing(int operand, bool along_k, int64_t count) const;

 private:
  Dims dims_with(fusion::Contraction::Role role) const;

  const FusionContext& context_;
  fusion::Contraction contraction_;
  DType scalar_;
  Index batch_;
};

}  // namespace jaxe::codegen
