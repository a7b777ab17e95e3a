// From what a PJRT client sends to an executable that is loaded on its devices.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plugin/pjrt/objects.h"
#include "runtime/core/multi_device_executable.h"

namespace jaxe::pjrt {

struct ConvertedModule {
  std::string proto;  // an HloModuleProto
  // One for each result, or none at all for the default.
  std::vector<std::string> result_memory_kinds;
  std::vector<std::string> parameter_memory_kinds;
  std::vector<Dims> result_layouts;  // likewise; minor to major, and empty for row-major
  std::vector<Dims> parameter_layouts;
};

// The core reads only HLO. Whoever loads it may lend it a converter for programs in MLIR. That is
// given a CompileOptionsProto, which may be empty, and returns one partition of the program.
using FrontEnd = std::function<ConvertedModule(std::string_view mlir, std::string_view options)>;
void set_front_end(FrontEnd converter);

// Refuses further compiles, and waits for those under way. A caller that was interrupted leaves its
// compile behind, and the driver crashes if the process exits during a build.
void stop_compiling();

// All that is known about a compiled program, in the forms that the entries return.
struct Compiled {
  std::shared_ptr<const program::Program> program;
  std::string optimized_module;  // an HloModuleProtoWithConfig
  std::string options;           // the CompileOptionsProto as it came
  std::string fingerprint;
  std::string architecture;  // devices that differ in this cannot run each other's programs
  // An OpSharding for each, or none at all if the program has one partition.
  std::vector<std::string> parameter_shardings;
  std::vector<std::string> result_shardings;
};

struct LogicalId {
  int replica;
  int partition;
};

struct LoadedExecutable {
  std::shared_ptr<const Compiled> compiled;
  std::vector<Device*> devices;        // those of this process
  std::vector<LogicalId> logical_ids;  // of those
  std::string device_assignment;       // a DeviceAssignmentProto
  std::shared_ptr<const runtime::MultiDeviceExecutable> executable;
  std::atomic<bool> is_deleted = false;
};

std::unique_ptr<LoadedExecutable> compile(const Client& client, std::string_view format,
                                          std::string_view code, std::string_view options);

// On the devices that its options name.
std::unique_ptr<LoadedExecutable> load(const Client& client, Compiled compiled,
                                       const runtime::KernelBinaries& binaries = {});

}  // namespace jaxe::pjrt
