// The values around a matmul that are far larger than all that they come from and lead to, as the
// scores of attention are.
#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/passes/tiling/splits.h"

namespace jaxe::passes {

// Iotas, broadcasts and what is made of them alone, such as a causal mask. They cost no memory as
// long as each user computes them anew.
class Generated {
 public:
  explicit Generated(const hlo::Computation& computation);
  bool contains(const hlo::Instruction& instruction) const {
    return instruction.id() < std::ssize(by_id_) && by_id_[instruction.id()];
  }

 private:
  std::vector<bool> by_id_;
};

struct Region {
  std::unordered_map<const hlo::Instruction*, Split> large;
  std::unordered_map<const hlo::Instruction*, Split> sinks;  // their other users
};

// Nothing unless all of it can be sliced as `dim` of the matmul is, and another matmul reads it.
std::optional<Region> find_region(const hlo::Instruction& matmul, int64_t dim,
                                  const Generated& generated);

}  // namespace jaxe::passes
