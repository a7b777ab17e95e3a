#include "compiler/codegen/cpu/attention_steps.h"

#include <numeric>

#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen::cpu {

std::vector<Value> multiply(Builder& builder, const RegisterTile& tile, const Index& length,
                            const std::function<Value(const Index& k, int row)>& scalars,
                            const std::function<Value(const Index& k, int vector)>& vectors) {
  std::vector<kernel::Variable> sums;
  for (int i = 0; i < tile.rows * tile.vectors; ++i)
    sums.emplace_back(builder.real(DType::kF32, 0), tile.lanes);
  builder.loop(0, length, length.range().hi, [&](const Index& k) {
    std::vector<Value> loaded;
    for (int vector = 0; vector < tile.vectors; ++vector) loaded.push_back(vectors(k, vector));
    for (int row = 0; row < tile.rows; ++row) {
      const Value scalar = scalars(k, row);
      for (int vector = 0; vector < tile.vectors; ++vector) {
        const kernel::Variable& sum = sums[row * tile.vectors + vector];
        sum.set(multiply_add(scalar, loaded[vector], sum.get()));
      }
    }
  });
  std::vector<Value> results;
  for (const kernel::Variable& sum : sums) results.push_back(sum.get());
  return results;
}

int64_t parts_of_batch(const AttentionContext& context, int64_t most) {
  const int64_t cores = context.target.compute_units;
  const int64_t batches = context.attention.batches;
  return std::min({cores / std::gcd(cores, batches), ceil_div(4 * cores, batches), most});
}

}  // namespace jaxe::codegen::cpu
