// Intel's offline compiler, which turns OpenCL C into the SPIR-V that Level Zero takes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace jaxe::driver::level_zero {

class Ocloc {
 public:
  // Raises an error if the library is missing.
  Ocloc();

  // With `allows_fp64` it takes doubles for a GPU that has none.
  std::string to_spirv(const std::string& source, uint32_t pci_id, const std::string& options,
                       bool allows_fp64) const;
  // The OpenCL extensions that it compiles for this GPU, with spaces between them. Empty if it is
  // too old to say.
  std::string extensions(uint32_t pci_id) const;

 private:
  struct Outcome {
    int status = 0;
    std::map<std::string, std::string> files;  // by name
  };

  // Adds the device to the arguments. The source, if any, is the file kernels.cl.
  Outcome run(std::vector<const char*> arguments, uint32_t pci_id, const std::string& source) const;

  int (*invoke_)(uint32_t, const char** arguments, uint32_t, const char** sources,
                 const uint64_t* source_sizes, const char** source_names, uint32_t, const char**,
                 const uint64_t*, const char**, uint32_t* output_count, char*** outputs,
                 uint64_t** output_sizes, char*** output_names);
  int (*free_outputs_)(uint32_t*, char***, uint64_t**, char***);
};

}  // namespace jaxe::driver::level_zero
