// A stand-in for libocloc. Its "SPIR-V" is the source itself, which the loader's stand-in builds.
// It lists the extensions in STAND_IN_EXTENSIONS, and without that variable does not know the
// query.

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#pragma GCC visibility push(default)
extern "C" {

int oclocInvoke(uint32_t, const char** arguments, uint32_t, const char** sources, const uint64_t*,
                const char**, uint32_t, const char**, const uint64_t*, const char**,
                uint32_t* count, char*** outputs, uint64_t** sizes, char*** names) {
  // Like the real one, it leaves a handler behind.
  std::signal(SIGSEGV, [](int) { std::abort(); });
  const bool is_query = std::strcmp(arguments[1], "query") == 0;
  const char* answer = is_query ? std::getenv("STAND_IN_EXTENSIONS") : sources[0];
  const char* name = is_query ? arguments[2] : "kernels.spv";
  *count = 1;
  *outputs = new char*(strdup(answer ? answer : "Error: Invalid command line"));
  *sizes = new uint64_t(std::strlen(**outputs));
  *names = new char*(strdup(answer ? name : "stdout.log"));
  return answer ? 0 : -5150;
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
