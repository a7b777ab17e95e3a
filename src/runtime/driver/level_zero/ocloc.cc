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

std::string Ocloc::to_spirv(const std::string& source, uint32_t pci_id,
                            const std::string& options) const {
  char device[16];
  std::snprintf(device, sizeof device, "0x%04x", pci_id);
  const char* name = "kernels.cl";
  const char* arguments[] = {"ocloc", "compile", "-q",   "-spv_only", "-file",
                             name,    "-device", device, "-options",  options.c_str()};
  const char* text = source.c_str();
  const uint64_t size = source.size() + 1;
  uint32_t count = 0;
  char** outputs = nullptr;
  uint64_t* sizes = nullptr;
  char** names = nullptr;
  const int status = invoke_(std::size(arguments), arguments, 1, &text, &size, &name, 0, nullptr,
                             nullptr, nullptr, &count, &outputs, &sizes, &names);
  std::string spirv;
  std::string log;
  for (uint32_t index = 0; index < count; ++index) {
    const std::string_view file = names[index];
    if (file.ends_with(".spv")) spirv.assign(outputs[index], sizes[index]);
    if (file.ends_with(".log")) log.append(outputs[index], sizes[index]);
  }
  free_outputs_(&count, &outputs, &sizes, &names);
  // The driver ends the process on an empty module.
  if (status != 0 || spirv.empty()) fail_build("ocloc", status, log);
  return spirv;
}

}  // namespace jaxe::driver::level_zero
