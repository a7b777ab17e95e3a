// A loop that computes some of a region's sinks from one slice of its large values at a time.
#pragma once

#include <map>

#include "compiler/passes/patterns.h"
#include "compiler/passes/tiling/region.h"

namespace jaxe::passes {

class TiledLoop {
 public:
  // Takes the first of the sinks that are left, and all that can join it. The others wait for
  // something outside the region, as those of a gradient do, and will compute their slices again.
  TiledLoop(Computation& computation, const Region& region, int64_t length);

  bool is_empty() const { return sinks_.empty(); }
  // Puts the loop in the sinks' place, and returns its body.
  Computation& build(int64_t slice_size);

 private:
  // An instruction's id, and the dimension along which it is sliced.
  using Part = std::pair<int, int64_t>;
  struct Recipe {
    Instruction* instruction;
    std::optional<Dims> operand_dims;  // nothing if the loop is given the value
  };

  bool plan(Instruction& instruction, int64_t dim);
  bool plan_operands(const Instruction& instruction, const Dims& dims);
  // The state after one more slice. The sinks come first in it, and then the inputs.
  Values step(Values state, Value start, int64_t size) const;

  const Region& region_;
  const Generated generated_;
  const int64_t length_;
  std::vector<bool> follows_sink_;  // by id
  std::vector<Instruction*> sinks_;
  std::map<Part, Recipe> recipes_;
  std::vector<Instruction*> inputs_;
};

}  // namespace jaxe::passes
