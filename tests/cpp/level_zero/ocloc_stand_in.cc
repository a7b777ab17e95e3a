// A stand-in for libocloc. Its "SPIR-V" is the source itself, which the loader's stand-in builds.

#include <cstdint>
#include <cstdlib>
#include <cstring>

#pragma GCC visibility push(default)
extern "C" {

int oclocInvoke(uint32_t, const char**, uint32_t, const char** sources, const uint64_t*,
                const char**, uint32_t, const char**, const uint64_t*, const char**,
                uint32_t* count, char*** outputs, uint64_t** sizes, char*** names) {
  *count = 1;
  *outputs = new char*(strdup(sources[0]));
  *sizes = new uint64_t(std::strlen(sources[0]));
  *names = new char*(strdup("kernels.spv"));
  return 0;
}

int oclocFreeOutput(uint32_t*, char*** outputs, uint64_t** sizes, char*** names) {
  std::free(**outputs);
  std::free(**names);
  delete *outputs;
  delete *sizes;
  delete *names;
  return 0;
}
}
#pragma GCC visibility pop
