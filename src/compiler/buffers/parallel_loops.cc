#include "compiler/buffers/parallel_loops.h"

#include <algorithm>

#include "compiler/hlo/trip_count.h"

namespace jaxe::compiler {
namespace {

using hlo::Opcode;

// For the shares of one loop together, unless two take more.
constexpr int64_t kBudgetBytes = int64_t{256} << 20;

bool updates_in_place(const MemoryPlan& plan, int64_t result);

bool updates_in_place(const Step& step, int64_t output) {
  if (step.is_copy || !step.second_buffers.empty()) return false;
  switch (step.instruction->opcode) {
    case Opcode::kFusion:
      return step.instruction->called[0]->root()->opcode == Opcode::kDynamicUpdateSlice;
    case Opcode::kWhile:
      return updates_in_place(step.callees[0], output);
    case Opcode::kConditional:
      return std::ranges::all_of(
          step.callees, [&](const MemoryPlan& branch) { return updates_in_place(branch, output); });
    default:
      return false;
  }
}

// Whether nothing but dynamic updates ever writes to the result's memory.
bool updates_in_place(const MemoryPlan& plan, int64_t result) {
  for (const Step& step : plan.steps) {
    for (int64_t i = 0; i < std::ssize(step.outputs); ++i) {
      const Place& place = plan.places[step.outputs[i]];
      if (place.kind == Place::Kind::kResult && place.position == result &&
          !updates_in_place(step, i)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

int64_t count_shares(const Step& loop, int64_t share_bytes, const Backend& backend) {
  const hlo::Instruction& instruction = *loop.instruction;
  if (instruction.parent()->runs_on_one_core || !instruction.called[0]->runs_on_one_core) return 0;
  const std::optional<int64_t> counter = hlo::find_trip_number(instruction);
  if (!counter) return 0;
  for (int64_t entry = 0; entry < std::ssize(loop.outputs); ++entry) {
    if (entry != counter && !updates_in_place(loop.callees[0], entry)) return 0;
  }
  return 1 + std::min({backend.parallel_trips(), known_trip_count(instruction).value_or(INT32_MAX),
                       std::max<int64_t>(kBudgetBytes / share_bytes, 2)});
}

}  // namespace jaxe::compiler
