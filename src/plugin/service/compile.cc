#include "plugin/service/compile.h"

#include <algorithm>
#include <mutex>

#include "base/gate.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/wire.h"
#include "compiler/compiler.h"
#include "plugin/pjrt/transforms.h"
#include "plugin/service/compile_options.h"
#include "plugin/service/libraries.h"
#include "plugin/service/self_test.h"
#include "plugin/service/serialization.h"
#include "plugin/service/tuning/tuner.h"

namespace jaxe::pjrt {
namespace {

using wire::bytes_at;

// Field numbers of XLA's messages.
enum ModuleField { kProgramShape = 4, kResultSharding = 12, kParameterShardings = 14 };
enum ShardingField { kShardingType = 1, kTupleShardings = 5 };
constexpr int64_t kTupleType = 2;
enum ModuleWithConfigField { kModule = 1, kConfig = 2 };
enum ConfigField { kEntryLayout = 1, kConfigReplicas = 4, kConfigPartitions = 5 };

// A larger program is mostly constants, which would fill the disk and save no time.
constexpr size_t kLargestCachedProgram = size_t{16} << 20;

std::mutex front_end_mutex;
FrontEnd* front_end = nullptr;
Gate compiler_gate;

struct Compiling : Gate::Visit {
  Compiling() : Visit(compiler_gate) {
    if (!is_admitted()) fail(ErrorCode::kCancelled, "the process is exiting");
  }
};

// By position. Where the options name none, it takes the first and completes `placement`.
std::vector<Device*> assigned_devices(const Client& client, Placement& placement) {
  if (placement.device_ids.empty()) {
    if (placement.partitions > std::ssize(client.devices) / placement.replicas) {
      invalid("a program of ", placement.partitions, " partitions and ", placement.replicas,
              " replicas needs more than ", client.devices.size(), " devices");
    }
    for (int64_t index = 0; index < placement.replicas * placement.partitions; ++index) {
      placement.device_ids.push_back(client.devices[index]->id);
    }
  }
  std::vector<Device*> devices;
  for (const int64_t id : placement.device_ids) {
    if (std::ranges::count(placement.device_ids, id) > 1) {
      invalid("device ", id, " is assigned to a program twice");
    }
    devices.push_back(&client.device_with_id(id));
  }
  return devices;
}

// The one to compile for.
Device& first_local(const Client& client, const std::vector<Device*>& assigned) {
  const auto found = std::ranges::find_if(assigned, &Device::is_addressable);
  return found != assigned.end() ? **found
                                 : **std::ranges::find_if(client.devices, &Device::is_addressable);
}

// The rest of a CPU's description only tunes the kernels.
std::string architecture_of(const Device& device) {
  const driver::DeviceInfo& info = device.runtime->info();
  return info.is_cpu ? info.target.name : concat(info.name, " as ", info.target.name);
}

struct Source {
  std::string_view format;
  std::string_view code;
  const Placement& placement;
};

ConvertedModule convert(const Source& source) {
  const auto& [format, code, placement] = source;
  if (format != "mlir" && placement.partitions > 1) {
    unimplemented("jaxe partitions only programs that come as MLIR");
  }
  if (format == "hlo") return {std::string(code)};
  if (format == "hlo_with_config") return {std::string(bytes_at(code, kModule))};
  if (format != "mlir") invalid("jaxe does not know the program format \"", format, "\"");
  std::unique_lock lock(front_end_mutex);
  if (!front_end) unimplemented("without its Python package jaxe takes programs as HLO only");
  const FrontEnd converter = *front_end;
  lock.unlock();
  return converter(code, placement.front_end_options);
}

void set_memory_kinds(std::vector<program::Port>& ports, const std::vector<std::string>& kinds) {
  if (kinds.empty()) return;
  if (kinds.size() != ports.size()) {
    internal(kinds.size(), " memory kinds came for ", ports.size(), " values");
  }
  for (size_t index = 0; index < ports.size(); ++index) ports[index].memory_kind = kinds[index];
}

void append_leaves(std::string_view sharding, std::vector<std::string>& leaves) {
  if (wire::integer_at(sharding, kShardingType) != kTupleType) {
    leaves.emplace_back(sharding);
    return;
  }
  for (const wire::Field& field : wire::fields(sharding)) {
    if (field.number() == kTupleShardings) append_leaves(field.bytes(), leaves);
  }
}

std::vector<std::string> shardings_at(std::string_view module, ModuleField number, size_t count) {
  std::vector<std::string> leaves;
  for (const wire::Field& field : wire::fields(module)) {
    if (field.number() == number) append_leaves(field.bytes(), leaves);
  }
  // A tuple may have one sharding for all of its leaves, even if it has none.
  if (leaves.size() == 1) leaves.resize(count, std::string(leaves.front()));
  return leaves;
}

std::string with_config(std::string_view module, const compiler::Options& options) {
  wire::Writer config;
  config.bytes(kEntryLayout, bytes_at(module, kProgramShape))
      .integer(kConfigReplicas, options.replicas)
      .integer(kConfigPartitions, options.partitions);
  return wire::Writer().bytes(kModule, module).message(kConfig, config).data();
}

Compiled compile_for(const Device& device, const Source& source, compiler::Options options) {
  const ConvertedModule module = convert(source);
  for (const std::string& kind : module.parameter_memory_kinds) {
    options.has_host_parameters |= kind != "device";
  }
  // Some cards have none on the host's memory.
  options.target.has_global_atomics =
      !options.has_host_parameters && std::ranges::count(module.result_memory_kinds, "device") ==
                                          std::ssize(module.result_memory_kinds);
  options.layouts = {module.parameter_layouts, module.result_layouts};
  compiler::Compiled result = compiler::compile(module.proto, options);
  set_memory_kinds(result.program.parameters, module.parameter_memory_kinds);
  set_memory_kinds(result.program.results, module.result_memory_kinds);
  Compiled compiled = {.program = std::make_shared<program::Program>(std::move(result.program)),
                       .optimized_module = with_config(result.optimized_module, options),
                       .fingerprint = digest_of(result.optimized_module).hex(),
                       .architecture = architecture_of(device)};
  if (options.partitions == 1) return compiled;
  compiled.parameter_shardings =
      shardings_at(module.proto, kParameterShardings, compiled.program->parameters.size());
  compiled.result_shardings =
      shardings_at(module.proto, kResultSharding, compiled.program->results.size());
  return compiled;
}

// The program names such a function only by its address.
bool partitioner_calls_python(const Source& source) {
  return source.placement.partitions > 1 &&
         (source.code.find("CustomSPMDPartitioning") != std::string_view::npos ||
          source.code.find("InspectSharding") != std::string_view::npos);
}

// The client's version names the build, the target, the libraries and the debugging modes. Users'
// transforms, dumps and tuning need the compiler to run.
Compiled find_or_compile(const Client& client, const Device& device, const Source& source,
                         compiler::Options options) {
  DeviceTuner tuner(*device.runtime, client.version, client.settings);
  tuner.serve(options);
  const std::string& root = client.settings.cache_dir;
  if (root.empty() || tuner.holds_contests() || !options.transforms.empty() ||
      !options.dump_dir.empty() || source.code.size() > kLargestCachedProgram ||
      partitioner_calls_python(source)) {
    return compile_for(device, source, options);
  }
  const DiskCache cache({root, client.settings.cache_limit}, "programs",
                        concat(client.version, architecture_of(device),
                               device.runtime->driver().builder().binary_format()));
  const std::string key =
      digest_of(concat(options.target.features.bits, source.format, options.replicas, ' ',
                       tuner.fingerprint(), digest_of(source.placement.front_end_options).hex(),
                       source.code))
          .hex();
  try {
    if (const auto found = cache.find(key)) return deserialize(found->binary).compiled;
  } catch (const Error&) {
    // What cannot be read is compiled again.
  }
  Compiled compiled = compile_for(device, source, options);
  const DiskCache::Batch entry{{key}, serialize(compiled)};
  if (entry.binary.size() <= kLargestCachedProgram && !libraries_have_failed()) cache.store(entry);
  return compiled;
}

}  // namespace

void stop_compiling() { compiler_gate.close(); }

void set_front_end(FrontEnd converter) {
  const std::lock_guard lock(front_end_mutex);
  delete front_end;
  front_end = new FrontEnd(std::move(converter));
}

std::unique_ptr<LoadedExecutable> compile(const Client& client, std::string_view format,
                                          std::string_view code, std::string_view options) {
  const Compiling in_progress;
  Placement placement(options);
  Device& device = first_local(client, assigned_devices(client, placement));
  const auto& debug = client.settings.debug;
  const auto compile_module = [&] {
    return find_or_compile(client, device, {format, code, placement},
                           {.target = trusted_target(*device.runtime),
                            .codegen = {.shares_kernels_between_sizes = !debug.specialized,
                                        .fuses = !debug.unfused,
                                        .checks_bounds = debug.checked,
                                        .emulates_dots = debug.emulated},
                            .dump_dir = client.settings.dump_dir,
                            .transforms = registered_transforms(),
                            .replicas = placement.replicas,
                            .partitions = placement.partitions,
                            .libraries = libraries_for(*device.runtime, client.settings)});
  };
  Compiled compiled = compile_module();
  while (faulty_features_in(*compiled.program, *device.runtime) != Features())
    compiled = compile_module();
  compiled.options = options;
  return load(client, std::move(compiled));
}

std::unique_ptr<LoadedExecutable> load(const Client& client, Compiled compiled,
                                       const runtime::KernelBinaries& binaries) {
  const Compiling in_progress;
  Placement placement(compiled.options);
  const program::Program& program = *compiled.program;
  if (placement.replicas != program.replicas || placement.partitions != program.partitions) {
    invalid("the executable was compiled for ", program.replicas * program.partitions,
            " devices, and cannot be loaded on ", placement.replicas * placement.partitions);
  }
  auto loaded = std::make_unique<LoadedExecutable>();
  runtime::DeviceGroup device_group = {.network = client.network};
  std::vector<std::vector<std::shared_ptr<const driver::Module>>> adopted;
  for (Device* device : assigned_devices(client, placement)) {
    const int64_t position = std::ssize(device_group.ids);
    device_group.ids.push_back(static_cast<int>(placement.device_ids[position]));
    device_group.devices.push_back(device->is_addressable() ? &*device->runtime : nullptr);
    if (!device->is_addressable()) continue;
    if (compiled.architecture != architecture_of(*device)) {
      fail(ErrorCode::kFailedPrecondition, "the executable was compiled for ",
           compiled.architecture, ", and the device is ", architecture_of(*device));
    }
    adopted.push_back(device->runtime->kernels().adopt(binaries));
    const Features faulty = faulty_features_in(program, *device->runtime);
    for (const FeatureInfo& each : kFeatures) {
      if (faulty.has(each.feature))
        invalid("the executable uses ", each.name, ", which jaxe does not use on this device");
    }
    if (program.emulates_fp64_arrays) {
      log_once(LogLevel::kWarning,
               "this GPU has no float64, so jaxe emulates it, which is slow. "
               "Use float32 where speed matters");
    }
    loaded->devices.push_back(device);
    loaded->logical_ids.push_back({static_cast<int>(position / program.partitions),
                                   static_cast<int>(position % program.partitions)});
  }
  loaded->device_assignment = placement.as_device_assignment();
  loaded->executable =
      std::make_shared<runtime::MultiDeviceExecutable>(std::move(device_group), compiled.program);
  loaded->compiled = std::make_shared<Compiled>(std::move(compiled));
  return loaded;
}

}  // namespace jaxe::pjrt
