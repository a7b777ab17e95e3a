#include "pjrt/compile.h"

#include <mutex>

#include "base/hash.h"
#include "base/wire.h"
#include "compiler/compiler.h"
#include "pjrt/matrix_check.h"
#include "pjrt/serialization.h"
#include "pjrt/transforms.h"

namespace jaxe::pjrt {
namespace {

// Field numbers of XLA's messages.
enum CompileOptionsField { kTupledArguments = 2, kBuildOptions = 3 };
enum BuildOptionsField { kReplicas = 4, kPartitions = 5, kDeviceAssignment = 9 };
enum AssignmentField { kReplicaCount = 1, kComputationCount = 2, kComputationDevices = 3 };
enum ComputationDevicesField { kDeviceIds = 1 };
enum ModuleField { kProgramShape = 4 };
enum ModuleWithConfigField { kModule = 1, kConfig = 2 };
enum ConfigField { kEntryLayout = 1, kConfigReplicas = 4, kConfigPartitions = 5 };

// A larger program is mostly constants, which would fill the disk and save no time.
constexpr size_t kLargestCachedProgram = size_t{16} << 20;

std::mutex front_end_mutex;
FrontEnd* front_end = nullptr;

std::optional<wire::Field> find_field(std::string_view message, int number) {
  for (const wire::Field& field : wire::fields(message)) {
    if (field.number() == number) return field;
  }
  return {};
}

std::string_view bytes_at(std::string_view message, int number) {
  const auto field = find_field(message, number);
  return field ? field->bytes() : "";
}

int64_t integer_at(std::string_view message, int number) {
  const auto field = find_field(message, number);
  return field ? field->integer() : 0;
}

Device& assigned_device(const Client& client, std::string_view options) {
  if (integer_at(options, kTupledArguments)) {
    unimplemented("jaxe does not take a program's arguments as one tuple");
  }
  const std::string_view build = bytes_at(options, kBuildOptions);
  const int64_t replicas = integer_at(build, kReplicas);
  const int64_t partitions = integer_at(build, kPartitions);
  if (replicas > 1 || partitions > 1) {
    unimplemented("jaxe runs a program on one device, and this one has ", partitions,
                  " partitions and ", replicas, " replicas");
  }
  Dims ids;
  const std::string_view devices =
      bytes_at(bytes_at(build, kDeviceAssignment), kComputationDevices);
  if (const auto field = find_field(devices, kDeviceIds)) field->append_integers(ids);
  return ids.empty() ? *client.devices.front() : client.device_with_id(ids.front());
}

std::string assignment_to(const Device& device) {
  const Dims ids = {device.runtime->id()};
  return wire::Writer()
      .integer(kReplicaCount, 1)
      .integer(kComputationCount, 1)
      .message(kComputationDevices, wire::Writer().integers(kDeviceIds, ids))
      .data();
}

// The rest of a CPU's description only tunes the kernels.
std::string architecture_of(const Device& device) {
  const driver::DeviceInfo& info = device.runtime->info();
  return info.is_cpu ? info.target.name : concat(info.name, " as ", info.target.name);
}

ConvertedModule convert(std::string_view format, std::string_view code) {
  if (format == "hlo") return {std::string(code)};
  if (format == "hlo_with_config") return {std::string(bytes_at(code, kModule))};
  if (format != "mlir") invalid("jaxe does not know the program format \"", format, "\"");
  std::unique_lock lock(front_end_mutex);
  if (!front_end) unimplemented("without its Python package jaxe takes programs as HLO only");
  const FrontEnd converter = *front_end;
  lock.unlock();
  return converter(code);
}

void set_memory_kinds(std::vector<program::Port>& ports, const std::vector<std::string>& kinds) {
  if (kinds.empty()) return;
  if (kinds.size() != ports.size()) {
    internal(kinds.size(), " memory kinds came for ", ports.size(), " values");
  }
  for (size_t index = 0; index < ports.size(); ++index) ports[index].memory_kind = kinds[index];
}

std::string with_config(std::string_view module) {
  wire::Writer config;
  config.bytes(kEntryLayout, bytes_at(module, kProgramShape))
      .integer(kConfigReplicas, 1)
      .integer(kConfigPartitions, 1);
  return wire::Writer().bytes(kModule, module).message(kConfig, config).data();
}

Compiled compile_for(const Device& device, std::string_view format, std::string_view code,
                     const compiler::Options& options) {
  const ConvertedModule module = convert(format, code);
  compiler::Compiled result = compiler::compile(module.proto, options);
  set_memory_kinds(result.program.parameters, module.parameter_memory_kinds);
  set_memory_kinds(result.program.results, module.result_memory_kinds);
  return {.program = std::make_shared<program::Program>(std::move(result.program)),
          .optimized_module = with_config(result.optimized_module),
          .fingerprint = digest_of(result.optimized_module).hex(),
          .architecture = architecture_of(device)};
}

// The client's version names the build, the target and the debugging modes. Users' transforms and
// dumps need the compiler to run.
Compiled find_or_compile(const Client& client, const Device& device, std::string_view format,
                         std::string_view code, const compiler::Options& options) {
  const std::string& root = client.settings.cache_dir;
  if (root.empty() || !options.transforms.empty() || !options.dump_dir.empty() ||
      code.size() > kLargestCachedProgram) {
    return compile_for(device, format, code, options);
  }
  const runtime::DiskCache cache({root, client.settings.cache_limit}, "programs",
                                 concat(client.version, architecture_of(device),
                                        device.runtime->driver().builder().binary_format()));
  const std::string key =
      digest_of(concat(options.target.matrix_sub_group, format, ' ', code)).hex();
  try {
    if (const auto found = cache.find(key)) return deserialize(found->binary).compiled;
  } catch (const Error&) {
    // What cannot be read is compiled again.
  }
  Compiled compiled = compile_for(device, format, code, options);
  const runtime::DiskCache::Batch entry{{key}, serialize(compiled)};
  if (entry.binary.size() <= kLargestCachedProgram) cache.store(entry);
  return compiled;
}

}  // namespace

void set_front_end(FrontEnd converter) {
  const std::lock_guard lock(front_end_mutex);
  delete front_end;
  front_end = new FrontEnd(std::move(converter));
}

std::unique_ptr<LoadedExecutable> compile(const Client& client, std::string_view format,
                                          std::string_view code, std::string_view options) {
  Device& device = assigned_device(client, options);
  Target target = device.runtime->info().target;
  target.fuses = !client.settings.debug.unfused;
  target.checks_bounds = client.settings.debug.checked;
  target.shares_kernels_between_sizes = !client.settings.debug.specialized;
  if (matrix_units_failed(*device.runtime)) target.matrix_sub_group = 0;
  const auto compile_module = [&] {
    return find_or_compile(client, device, format, code,
                           {.target = target,
                            .dump_dir = client.settings.dump_dir,
                            .transforms = registered_transforms()});
  };
  Compiled compiled = compile_module();
  if (needs_faulty_matrix_units(*compiled.program, *device.runtime)) {
    target.matrix_sub_group = 0;
    compiled = compile_module();
  }
  compiled.options = options;
  return load(client, std::move(compiled));
}

std::unique_ptr<LoadedExecutable> load(const Client& client, Compiled compiled,
                                       const runtime::KernelBinaries& binaries) {
  Device& device = assigned_device(client, compiled.options);
  if (compiled.architecture != architecture_of(device)) {
    fail(ErrorCode::kFailedPrecondition, "the executable was compiled for ", compiled.architecture,
         ", and the device is ", architecture_of(device));
  }
  const auto adopted = device.runtime->kernels().adopt(binaries);
  if (needs_faulty_matrix_units(*compiled.program, *device.runtime)) {
    invalid("the executable uses matrix units, and this device's have failed their check");
  }
  auto loaded = std::make_unique<LoadedExecutable>();
  loaded->compiled = std::make_shared<Compiled>(std::move(compiled));
  loaded->device = &device;
  loaded->device_assignment = assignment_to(device);
  loaded->executable =
      std::make_shared<runtime::Executable>(*device.runtime, loaded->compiled->program);
  return loaded;
}

}  // namespace jaxe::pjrt
