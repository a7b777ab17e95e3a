// jaxe-build: the child process in which libjaxe.so builds kernels for the CPU device.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#include "runtime/driver/build_process.h"
#include "runtime/driver/opencl/cpu_device.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("jaxe starts this program itself, to build kernels.\n", stderr);
    return EXIT_FAILURE;
  }
#ifdef SYS_close_range
  // Holding the parent's other files would keep its pipes and locks open.
  syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
  try {
    const auto platform = jaxe::driver::opencl::open_cpu_platform(argv[1]);
    jaxe::driver::serve_builds(platform->open_device({.parallel_builds = false})->builder());
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "jaxe-build: %s\n", error.what());
    std::_Exit(EXIT_FAILURE);
  }
}
