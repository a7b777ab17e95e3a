#include "compiler/buffers/alternation.h"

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

std::vector<int> propose_partners(const hlo::Instruction& loop, const Dataflow& body,
                                  const MemoryPlan& plan, int64_t smallest_costly_copy) {
  const auto bytes = [&](int entry) { return body.arrays[body.results[entry]].bytes; };
  std::vector<int> costly = plan.copied_results;
  std::erase_if(costly, [&](int entry) { return bytes(entry) < smallest_costly_copy; });
  if (costly.empty() || known_trip_count(loop).value_or(0) < 2 || has_custom_call(plan)) return {};

  std::vector<int> partners(body.results.size());
  std::iota(partners.begin(), partners.end(), 0);
  for (const int entry : costly) {
    const ArrayId source = body.results[entry];
    if (body.is_parameter(source) && std::binary_search(costly.begin(), costly.end(), source) &&
        partners[entry] == entry && partners[source] == source) {
      std::swap(partners[entry], partners[source]);
    }
  }
  for (const int entry : costly) {
    if (partners[entry] == entry && plan.places[body.results[entry]].kind == Place::Kind::kArena) {
      partners[entry] = kNone;
    }
  }
  return partners;
}

int64_t bytes_copied(const MemoryPlan& plan) {
  int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    if (step.is_copy) bytes += plan.places[step.outputs[0]].bytes;
  }
  return bytes;
}

}  // namespace jaxe::compiler
