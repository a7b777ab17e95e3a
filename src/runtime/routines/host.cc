#include "runtime/routines/host.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/shape.h"

namespace jaxe::runtime::routines {

InstructionSet best_instruction_set() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? InstructionSet::kAvx2
                                                                         : InstructionSet::kSse2;
}

void* scratch_for(int64_t vectors) {
  struct alignas(64) TwoVectors {
    char bytes[64];
  };
  thread_local std::vector<TwoVectors> memory;
  memory.resize(std::max<size_t>(memory.size(), ceil_div(vectors, 2)));
  return memory.data();
}

void Host::share(int64_t count, int64_t step, int64_t cycles_for_item, const Range& body) {
  constexpr int64_t kCyclesForTask = 30'000;
  const int64_t size = round_up(ceil_div(kCyclesForTask, cycles_for_item), step);
  run_tasks(ceil_div(count, size),
            [&](int64_t task) { body(task * size, std::min(count, (task + 1) * size)); });
}

std::shared_ptr<void> Host::allocate(int64_t bytes) {
  return std::make_shared_for_overwrite<char[]>(bytes);
}

void Host::run_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  for (int64_t number = 0; number < count; ++number) task(number);
}

}  // namespace jaxe::runtime::routines
