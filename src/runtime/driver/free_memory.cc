#include "runtime/driver/free_memory.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <limits>

namespace jaxe::driver {
namespace {

constexpr int64_t kMarginShare = 16;

std::atomic<void (*)()> cache_releaser = nullptr;

}  // namespace

int64_t free_ram() {
  std::ifstream report("/proc/meminfo");
  int64_t total = 0;
  int64_t kib = 0;
  for (std::string name; report >> name >> kib;
       report.ignore(std::numeric_limits<int>::max(), '\n')) {
    if (name == "MemTotal:") total = kib;
    // On a full machine the margin shrinks, so that small arrays still fit.
    if (name == "MemAvailable:") return (kib - std::min(total / kMarginShare, kib / 2)) << 10;
  }
  return std::numeric_limits<int64_t>::max();
}

void set_cache_releaser(void (*release)()) { cache_releaser = release; }

void release_cached_memory() {
  if (const auto release = cache_releaser.load()) release();
}

}  // namespace jaxe::driver
