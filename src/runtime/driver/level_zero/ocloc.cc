#include "runtime/driver/level_zero/ocloc.h"

#include <cstdio>

#include "runtime/driver/build_options.h"
#include "runtime/driver/library.h"

namespace jaxe::driver::level_zero {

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
  Outcome outcome{invoke_(arguments.size(), arguments.data(), source.empty() ? 0 : 1, &text, &size,
                          &name, 0, nullptr, nullptr, nullptr, &count, &outputs, &sizes, &names)};
  for (uint32_t index = 0; index < count; ++index)
    outcome.files[names[index]].append(outputs[index], sizes[index]);
  free_outputs_(&count, &outputs, &sizes, &names);
  return outcome;
}

std::string Ocloc::to_spirv(const std::string& source, uint32_t pci_id,
                            const std::string& options) const {
  const Outcome outcome = run(
      {"ocloc", "compile", "-q", "-spv_only", "-file", "kernels.cl", "-options", options.c_str()},
      pci_id, source);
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
