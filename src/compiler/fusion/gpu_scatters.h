// A GPU's scatter needs no order if its updates can be combined in any, and its destination is
// small or has atomics. For the others this sorts the windows by destination, and bounds the work
// of a work-item however many of them meet.
#pragma once

#include <optional>

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// The op that joins several updates into one with the same effect.
std::optional<hlo::Opcode> joining_op(const hlo::Instruction& scatter);

enum class Unordered : uint8_t {
  kNo,
  kLocalAtomics,  // on a work-group's copy of the destination
  kLocalCopies,   // one for each kWorkItemsPerCopy work-items, who take turns
  kGlobalAtomics,
};
constexpr int64_t kWorkItemsPerCopy = 32;
Unordered unordered_method(const hlo::Instruction& scatter, const Target& target);

// So many updates of one element are as soon applied one after another as joined in pieces first.
constexpr int64_t kMaxWholeRun = 1024;

void prepare_scatters_for_gpu(hlo::Computation& computation, const Target& target);

}  // namespace jaxe::fusion
