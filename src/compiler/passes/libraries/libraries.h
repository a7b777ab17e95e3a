// Turning the ops that oneMKL or oneDNN does better into calls of their routines.
#pragma once

#include <functional>

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::passes {

struct Libraries {
  // Whether they can run this custom call. Empty where there are none.
  std::function<bool(const hlo::Instruction& call)> accept;
  bool take_small_ops = false;
  // Than our own kernels, at an op that they accept. Empty where that is taken for granted.
  std::function<bool(const hlo::Instruction& op)> are_faster;
};

// An op is offered as late as it still exists, when simplification has had its turn.
enum class Moment : uint8_t { kBeforeExpansion, kAfterSimplification };

// What the libraries do not accept stays as it is. Returns whether the module has changed.
bool call_libraries(hlo::Module& module, const Target& target, const Libraries& libraries,
                    Moment moment);

}  // namespace jaxe::passes
