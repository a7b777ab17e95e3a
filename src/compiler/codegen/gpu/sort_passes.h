// What the GPU's sorts share: lines, and passes over them that each read what the last one wrote.
// The passes write to scratch memory and to the results in turn.
#pragma once

#include "compiler/codegen/elemental/sort_keys.h"
#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::gpu {

class SortPasses {
 public:
  SortPasses(const FusionContext& context, int count);

  int64_t length() const { return context_.box.dims[dim_]; }
  int64_t lines() const { return product(lines_.dims); }
  // The first pass reads the operands.
  Numbers read(int pass, const Index& line, const Index& position) const;
  void write(int pass, const Index& line, const Index& position, const Numbers& numbers) const;

 private:
  Indices index_at(const Index& line, const Index& position) const;
  const std::vector<Array>& written_by(int pass) const;

  const FusionContext& context_;
  int count_;
  int64_t dim_;
  Box lines_;
  std::vector<Array> scratch_;
};

int merge_pass_count(const FusionContext& context);
void emit_merge_sort(const FusionContext& context);

int radix_pass_count(const SortKeys& keys);
void emit_radix_sort(const FusionContext& context, const SortKeys& keys);

}  // namespace jaxe::codegen::gpu
