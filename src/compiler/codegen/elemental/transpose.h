// Finds the transposes in a fusion that move the innermost dimension. Such an array cannot be read
// and written in order at once, so both schedules take it through small tiles.
#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen {

class TiledTransposes {
 public:
  // Nothing if the fusion has none whose dimensions are at least `min_side` long.
  static std::optional<TiledTransposes> of(const FusionContext& context, int64_t min_side);

  // Dimensions of the fusion's space, along which the sources and the result are contiguous.
  int64_t read_dim() const { return read_dim_; }
  int64_t write_dim() const { return write_dim_; }
  size_t size() const { return paths_.size(); }
  DType dtype(size_t which) const { return paths_[which].back()->shape.dtype; }

  // The element of a transpose that the result needs at `index`.
  Number read(size_t which, const Indices& index) const;
  // Hands that element over, so that computing the result there does not read it again.
  void supply(size_t which, const Indices& index, const Number& number) const;

 private:
  using Path = std::vector<const hlo::Instruction*>;  // from the root down to a transpose

  explicit TiledTransposes(const FusionContext& context) : context_(&context) {}
  static Indices follow(const Path& path, Indices index);

  const FusionContext* context_;
  int64_t read_dim_ = -1;
  int64_t write_dim_ = -1;
  std::vector<Path> paths_;
};

}  // namespace jaxe::codegen
