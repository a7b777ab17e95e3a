// Writes a fusion whose inputs are values of another computation.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

class Outline {
 public:
  // The fusion goes beside `origin`, and takes its name.
  explicit Outline(const Instruction& origin);

  Value parameter(Value outer);
  // A new one, even if the value has come in before.
  Value unused_parameter(Value outer);
  // Copies in the ops that would make a large array of small ones, as those of a mask do.
  Value generated(Instruction& outer);
  // Copies in the views that keep each `run` of neighbouring elements together.
  Value viewed(Instruction& outer, int64_t run);

  Value finish(Value root, std::string_view kind);

 private:
  int64_t largest_source(const Instruction& outer);

  const Instruction& origin_;
  Computation* body_;
  std::vector<Instruction*> operands_;
  std::unordered_map<const Instruction*, Instruction*> parameters_;
  std::unordered_map<const Instruction*, Instruction*> clones_;
  std::unordered_map<const Instruction*, int64_t> largest_sources_;
};

}  // namespace jaxe::passes
