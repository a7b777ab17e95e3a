// jaxe-build: the child process in which libjaxe.so builds kernels for the CPU device, and tests
// direct calls of them and the processor's instructions.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <string_view>

#include "runtime/driver/build_process.h"
#include "runtime/driver/opencl/cpu_device.h"
#include "runtime/driver/opencl/cpu_features.h"
#include "runtime/driver/opencl/direct_call_check.h"

int main(int argc, char** argv) {
  namespace opencl = jaxe::driver::opencl;
  const std::string_view flag = argc == 3 ? argv[2] : "";
  const bool tests_calls = flag == opencl::direct_call_test().flag;
  std::optional<jaxe::Feature> tested;
  for (const jaxe::FeatureInfo& each : jaxe::kFeatures) {
    if (flag == opencl::feature_test(each.feature).flag) tested = each.feature;
  }
  if (argc != 2 && !tests_calls && !tested) {
    std::fputs("jaxe starts this program itself, to build kernels.\n", stderr);
    return EXIT_FAILURE;
  }
#ifdef SYS_close_range
  // Holding the parent's other files would keep its pipes and locks open.
  syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
  try {
    const auto platform = opencl::open_cpu_platform(argv[1]);
    const auto device = platform->open_device({.parallel_builds = false});
    if (tests_calls) {
      opencl::test_direct_calls(*device);
    } else if (tested) {
      opencl::test_feature(*device, *tested);
    } else {
      jaxe::driver::serve_builds(device->builder());
    }
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "jaxe-build: %s\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}
