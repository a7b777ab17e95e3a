#include "compiler/buffers/double_buffering.h"

#include <algorithm>
#include <numeric>

namespace jaxe::compiler {
namespace {

// A handler may keep state for each place that calls it, so its call must not be repeated.
bool has_custom_call(const MemoryPlan& plan) {
  return std::any_of(plan.steps.begin(), plan.steps.end(), [](const Step& step) {
    return step.instruction->opcode == hlo::Opcode::kCustomCall ||
           std::any_of(step.callees.begin(), step.callees.end(), has_custom_call);
  });
}

}  // namespace

std::vector<int> propose_double_buffering(const hlo::Instruction& loop, const Dataflow& body,
                                          const MemoryPlan& plan, int64_t smallest_costly_copy) {
  const auto bytes = [&](int entry) { return body.arrays[body.results[entry]].bytes; };
  std::vector<int> costly = plan.copied_results;
  std::erase_if(costly, [&](int entry) { return bytes(entry) < smallest_costly_copy; });
  if (costly.empty() || known_trip_count(loop).value_or(0) < 2 || has_custom_call(plan)) return {};

  std::vector<int> second_buffers(body.results.size());
  std::iota(second_buffers.begin(), second_buffers.end(), 0);
  for (const int entry : costly) {
    const ArrayId source = body.results[entry];
    if (body.is_parameter(source) && std::binary_search(costly.begin(), costly.end(), source) &&
        second_buffers[entry] == entry && second_buffers[source] == source) {
      std::swap(second_buffers[entry], second_buffers[source]);
    }
  }
  for (const int entry : costly) {
    if (second_buffers[entry] == entry &&
        plan.places[body.results[entry]].kind == Place::Kind::kArena) {
      second_buffers[entry] = kNone;
    }
  }
  return second_buffers;
}

int64_t bytes_copied(const MemoryPlan& plan) {
  int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    if (step.is_copy) bytes += plan.places[step.outputs[0]].bytes;
  }
  return bytes;
}

}  // namespace jaxe::compiler
