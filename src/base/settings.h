// The JAXE_* environment variables, which docs/settings.md describes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace jaxe {

struct DebugModes {
  bool unfused = false;
  bool checked = false;
  bool specialized = false;
  bool emulated = false;
};

// Which ops go to oneMKL and oneDNN: none, the large ones on a GPU, or all that they can take.
enum class LibraryUse : uint8_t { kOff, kAuto, kAll };

struct Settings {
  int cpu_devices = 1;
  bool shareable_memory = false;
  std::optional<int64_t> memory_limit;
  int64_t cache_limit = int64_t{1} << 30;
  int max_in_flight = 32;
  double peer_timeout = 600;  // in seconds
  bool ipc = true;
  bool autotune = false;
  std::optional<bool> mpi_is_gpu_aware;  // without it the library is asked
  DebugModes debug;
  LibraryUse libraries = LibraryUse::kAuto;
  std::string device_selector;  // ONEAPI_DEVICE_SELECTOR
  std::string opencl_driver;    // a library to use in place of those that we would find
  std::string mpi_library;      // likewise
  std::string target;           // empty for the device's own description
  std::string cache_dir;        // empty for no cache
  std::string tuning_file;      // empty for none
  std::string dump_dir;         // empty for no dumps
  // No variable: from_environment() turns it on. The C++ tests have no jaxe-build beside them to
  // run the self-test in, and call the CPU device's kernels directly without it.
  bool tests_direct_calls = false;

  // A bad value raises an error that names the variable and what it takes.
  static Settings from_environment();
};

}  // namespace jaxe
