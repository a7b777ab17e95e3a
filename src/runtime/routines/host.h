// What a routine runs on: the processor's vectors, some threads, and temporary memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/routines/simd/kernels.h"

namespace jaxe::runtime::routines {

enum class InstructionSet : uint8_t { kSse2, kAvx2 };

InstructionSet best_instruction_set();

template <typename T>
Kernels<T> kernels_for(InstructionSet set) {
  return set == InstructionSet::kAvx2 ? avx2::kernels<T>() : sse2::kernels<T>();
}

// This thread's own, until it asks again.
void* scratch_for(int64_t vectors);

// As it is, it has the calling thread and the heap.
class Host {
 public:
  using Range = std::function<void(int64_t first, int64_t end)>;

  virtual ~Host() = default;

  // Shares `count` items among the threads, in ranges that start at multiples of `step`.
  void share(int64_t count, int64_t step, int64_t cycles_for_item, const Range& body);
  virtual std::shared_ptr<void> allocate(int64_t bytes);

 protected:
  virtual void run_tasks(int64_t count, const std::function<void(int64_t)>& task);
};

}  // namespace jaxe::runtime::routines
