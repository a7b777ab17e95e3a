#include "runtime/driver/opencl/direct_call_check.h"

#include <sys/resource.h>

#include <array>

#include "base/archive.h"
#include "base/error.h"
#include "runtime/driver/build_process.h"
#include "runtime/driver/parallel_builder.h"

namespace jaxe::driver::opencl {
namespace {

constexpr std::chrono::seconds kPatienceForStart{30};
constexpr std::chrono::seconds kPatienceForCall{5};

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

std::string find_direct_call_fault(Builder& builder, const std::string& library,
                                   const CachePlace& place) {
  const DiskCache cache(place, "drivers", builder.binary_format());
  // Another build of jaxe may make its calls in another way.
  const std::string key = digest_of(concat(archive::build_identity(), library)).hex();
  if (const std::optional<DiskCache::Batch> known = cache.find(key)) return known->binary;

  const BuildProcess child({build_program_path(), library, kTestDirectCallsFlag});
  load_compiler(builder);
  if (child.await_message(kPatienceForStart) != builder.binary_format()) {
    return concat("the program that tests direct calls did not run (", build_program_path(), ")");
  }
  std::string fault =
      child.await_message(kPatienceForCall).value_or("a direct call crashed or hung");
  cache.store({{key}, fault});
  return fault;
}

void test_direct_calls(Device& device) {
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  const std::shared_ptr<const Module> module = device.builder().build({&kKernel, 1});
  // From here on a failure is the fault of direct calls, and not of the circumstances.
  tell_parent(device.builder().binary_format());
  try {
    tell_parent(computes_correctly(device, *module->kernel(kKernel))
                    ? ""
                    : "a direct call gave wrong values");
  } catch (const Error& error) {
    tell_parent(error.what());
  }
}

}  // namespace jaxe::driver::opencl
