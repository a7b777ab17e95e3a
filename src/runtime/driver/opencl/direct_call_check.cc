#include "runtime/driver/opencl/direct_call_check.h"

#include <array>

namespace jaxe::driver::opencl {
namespace {

// It needs all that a real kernel does: more arguments than there are registers for, its group's
// number and their count, and an array on the stack.
constexpr KernelSource kKernel{"self_test", R"(
#define DIGIT global const uint*
kernel void self_test(global uint* out, DIGIT a, DIGIT b, DIGIT c, DIGIT d, DIGIT e, DIGIT f, DIGIT g) {
  uint table[4096];
  for (uint i = 0; i < 4096; ++i) table[i] = i * *b;
  const size_t group = get_group_id(0);
  out[2 * group] = *a | *b << 4 | *c << 8 | *d << 12 | *e << 16 | *f << 20 | *g << 24;
  out[2 * group + 1] = table[*g + group] + 100 * get_num_groups(0);
})",
                               true};

bool computes_correctly(Device& device, const Kernel& kernel) {
  using Results = std::array<uint32_t, 6>;
  Results results{};
  std::array<uint32_t, 7> digits{1, 2, 3, 4, 5, 6, 7};
  std::vector<void*> arguments{results.data()};
  for (uint32_t& digit : digits) arguments.push_back(&digit);
  const std::unique_ptr<Queue> queue = device.create_queue();
  queue->launch(kernel, arguments, 3, 1);
  queue->finish();
  return results == Results{0x7654321, 314, 0x7654321, 316, 0x7654321, 318};
}

}  // namespace

void test_direct_calls(Device& device) {
  const std::shared_ptr<const Module> module = device.builder().build({&kKernel, 1});
  answer_parent(direct_call_test(), device,
                [&] { return computes_correctly(device, *module->kernel(kKernel)); });
}

}  // namespace jaxe::driver::opencl
