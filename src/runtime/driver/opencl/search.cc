#include "runtime/driver/opencl/search.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "base/error.h"
#include "runtime/driver/library.h"
#include "runtime/driver/opencl/own_tbb.h"

namespace jaxe::driver::opencl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCpuRuntime = "libintelocl.so";

struct Search {
  std::mutex mutex;
  std::shared_ptr<CpuPlatform> found;
};

// Never destroyed: the vendor's library may be gone by the time that static destructors run.
Search& search() {
  static auto* const state = new Search;
  return *state;
}

// A wheel puts us in PREFIX/lib/pythonX.Y/site-packages/jaxe.
fs::path own_prefix() {
  Dl_info self{};
  dladdr(kCpuRuntime, &self);
  return (fs::path(self.dli_fname ? self.dli_fname : "") / "../../../../..").lexically_normal();
}

std::vector<std::string> candidates() {
  std::vector<std::string> prefixes = search_prefixes();
  prefixes.push_back(own_prefix());
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(name)) prefixes.emplace_back(prefix);
  }
  std::vector<std::string> libraries;
  std::error_code ignored;
  for (const fs::path prefix : prefixes) {
    for (const char* folder : {"lib", "lib/intel-ocl-cpu"}) {
      const fs::path library = prefix / folder / kCpuRuntime;
      if (prefix.is_absolute() && fs::exists(library, ignored)) libraries.push_back(library);
    }
  }
  for (const std::string& library : installed_drivers()) {
    if (library.find(kCpuRuntime) != library.npos) libraries.push_back(library);
  }
  libraries.emplace_back(kCpuRuntime);
  return libraries;
}

}  // namespace

std::vector<std::string> installed_drivers() {
  std::vector<std::string> libraries;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/etc/OpenCL/vendors", ignored)) {
    std::string library;
    if (std::ifstream(entry.path()) >> library) libraries.push_back(library);
  }
  std::sort(libraries.begin(), libraries.end());
  return libraries;
}

std::shared_ptr<CpuPlatform> cpu_platform() {
  const std::lock_guard lock(search().mutex);
  if (search().found) return search().found;
  std::vector<std::string> failures;
  for (const std::string& library : candidates()) {
    try {
      load_with_own_tbb(library);
      return search().found = open_cpu_platform(library);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kFailedPrecondition) throw;
      failures.emplace_back(error.what());
    }
  }
  fail(ErrorCode::kNotFound, "found no oneAPI device (", join(failures, "; "),
       "). `pip install intel-opencl-rt intel-cmplr-lib-rt` brings the CPU runtime");
}

}  // namespace jaxe::driver::opencl
