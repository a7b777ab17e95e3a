#include "runtime/driver/level_zero/ocloc.h"

#include <csignal>
#include <cstdio>
#include <mutex>

#include "runtime/driver/build_options.h"
#include "runtime/driver/library.h"

namespace jaxe::driver::level_zero {
namespace {

// ocloc catches its own faults with handlers that it does not always put back, and that jump to
// one place for the whole process.
class Turn {
 public:
  Turn() {
    sigaction(SIGSEGV, nullptr, &on_bad_address_);
    sigaction(SIGILL, nullptr, &on_bad_instruction_);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    sigaction(SIGSEGV, &on_bad_address_, nullptr);
    sigaction(SIGILL, &on_bad_instruction_, nullptr);
  }

 private:
  static inline std::mutex mutex;
  const std::lock_guard<std::mutex> lock_{mutex};
  struct sigaction on_bad_address_ {};
  struct sigaction on_bad_instruction_ {};
};

}  // namespace

Ocloc::Ocloc() {
  const Library library("libocloc.so");
  library.bind(invoke_, "oclocInvoke");
  library.bind(free_outputs_, "oclocFreeOutput");
}

Ocloc::Outcome Ocloc::run(std::vector<const char*> arguments, uint32_t pci_id,
                          const std::string& source) const {
  char device[16];
  std::snprintf(device, sizeof device, "0x%04x", pci_id);
  arguments.insert(arguments.end(), {"-device", device});
  const char* name = "kernels.cl";
  const char* text = source.c_str();
  const uint64_t size = source.size() + 1;
  uint32_t count = 0;
  char** outputs = nullptr;
  uint64_t* sizes = nullptr;
  char** names = nullptr;
  const Turn turn;
  Outcome outcome{invoke_(arguments.size(), arguments.data(), source.empty() ? 0 : 1, &text, &size,
                          &name, 0, nullptr, nullptr, nullptr, &count, &outputs, &sizes, &names)};
  for (uint32_t index = 0; index < count; ++index)
    outcome.files[names[index]].append(outputs[index], sizes[index]);
  free_outputs_(&count, &outputs, &sizes, &names);
  return outcome;
}

std::string Ocloc::to_spirv(const std::string& source, uint32_t pci_id, const std::string& options,
                            bool allows_fp64) const {
  std::vector<const char*> arguments{"ocloc", "compile",    "-q",       "-spv_only",
                                     "-file", "kernels.cl", "-options", options.c_str()};
  if (allows_fp64) arguments.insert(arguments.end(), {"-internal_options", "-cl-ext=+cl_khr_fp64"});
  const Outcome outcome = run(arguments, pci_id, source);
  std::string spirv;
  std::string log;
  for (const auto& [name, contents] : outcome.files) {
    if (name.ends_with(".spv")) spirv = contents;
    if (name.ends_with(".log")) log += contents;
  }
  // The driver ends the process on an empty module.
  if (outcome.status != 0 || spirv.empty()) fail_build("ocloc", outcome.status, log);
  return spirv;
}

std::string Ocloc::extensions(uint32_t pci_id) const {
  constexpr const char* kQuery = "CL_DEVICE_EXTENSIONS";
  Outcome outcome = run({"ocloc", "query", kQuery}, pci_id, "");
  return outcome.status == 0 ? outcome.files[kQuery] : "";
}

}  // namespace jaxe::driver::level_zero
