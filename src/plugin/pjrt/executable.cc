// Compiling, asking about executables, and running them.

#include "plugin/pjrt/executable.h"

#include <algorithm>

#include "plugin/pjrt/api.h"
#include "program/inspect.h"

namespace jaxe::pjrt {
namespace {

struct ProgramText {
  Header header;
  char* code;
  size_t size;
  Text format;
};

struct CompileArgs {
  Header header;
  Client* client;
  const ProgramText* program;
  Text options;
  LoadedExecutable* executable;
};

struct ExecuteOptions {
  Header header;
  void* send_callbacks;
  void* receive_callbacks;
  size_t send_count;
  size_t receive_count;
  int launch_id;
  List<int64_t> kept_arguments;
  ExecuteContext* context;
};

struct ExecuteArgs {
  Header header;
  LoadedExecutable* self;
  const ExecuteOptions* options;
  Buffer* const* const* arguments;  // by device, then position
  size_t device_count;
  size_t argument_count;
  Buffer** const* outputs;
  Event** done;
  Device* only_device;
};

struct Dimensions {
  size_t count;
  const int64_t* dims;
  const size_t* ranks;
};

struct Texts {
  size_t count;
  const char* const* starts;
  const size_t* sizes;
};

Texts texts_of(const TextList& list) {
  return {list.starts.size(), list.starts.data(), list.sizes.data()};
}

void execute(ExecuteArgs& args) {
  const LoadedExecutable& loaded = *args.self;
  if (loaded.is_deleted) invalid("the executable has been deleted");
  const std::vector<Device*>& devices = loaded.devices;
  if (args.device_count != devices.size()) {
    invalid("the executable runs on ", devices.size(), " devices of this process, not on ",
            args.device_count);
  }
  if (args.only_device && devices != std::vector{args.only_device}) {
    invalid("the executable does not run on ", args.only_device->text, " alone");
  }
  std::vector<runtime::Buffer*> arguments;
  arguments.reserve(devices.size() * args.argument_count);
  for (size_t device = 0; device < devices.size() && args.argument_count > 0; ++device) {
    arguments.insert(arguments.end(), args.arguments[device],
                     args.arguments[device] + args.argument_count);
  }
  const ExecuteOptions& options = *args.options;
  std::vector<runtime::Results> results = loaded.executable->execute(
      arguments, {.kept_arguments = options.kept_arguments.view(),
                  .context = options.context ? options.context->entries : nullptr});
  const std::vector<program::Port>& ports = loaded.compiled->program->results;
  for (size_t device = 0; device < devices.size(); ++device) {
    for (size_t index = 0; index < ports.size(); ++index) {
      args.outputs[device][index] = new Buffer(
          ports[index].shape, std::move(results[device].outputs[index]), *devices[device]);
    }
    if (args.done) args.done[device] = new Event{std::move(results[device].done)};
  }
}

// Is called once for the size, and once for the bytes.
void copy_optimized_module(Query<Executable, ProgramText*>& args) {
  const std::string& module = args.self->compiled->optimized_module;
  ProgramText& text = *args.answer;
  text.format = Text("hlo_with_config");
  if (text.code) {
    if (text.size < module.size()) invalid("the program needs ", module.size(), " bytes");
    std::copy(module.begin(), module.end(), text.code);
  }
  text.size = module.size();
}

void report_memory(Query<Executable, int64_t[15]>& args) {
  const program::MemoryUse use = program::memory_use(args.self->program());
  const int64_t peak = use.arguments + use.outputs - use.aliased + use.temporaries;
  // Five for the device, the same five for the host, and then totals.
  const int64_t values[] = {use.code,
                            use.arguments,
                            use.outputs,
                            use.aliased,
                            use.temporaries,
                            0,
                            0,
                            0,
                            0,
                            use.host_temporaries,
                            peak,
                            peak + use.code,
                            peak,
                            0,
                            use.temporaries};
  for (size_t index = 0; index < std::size(values); ++index) {
    if (has_field(args, args.answer[index])) args.answer[index] = values[index];
  }
}

void define_loaded_entries(Api& api) {
  using Self = LoadedExecutable;
  api.define_destructor<Self>("LoadedExecutable_Destroy");
  api.define("LoadedExecutable_Execute", [](ExecuteArgs& args) { execute(args); });
  api.define("LoadedExecutable_GetExecutable",
             [](Query<Self, Executable*>& args) { args.answer = new Executable(*args.self); });
  api.define("LoadedExecutable_AddressableDevices",
             [](Query<Self, List<Device*>>& args) { args.answer = args.self->devices; });
  api.define("LoadedExecutable_AddressableDeviceLogicalIds",
             [](Query<Self, List<LogicalId>>& args) { args.answer = args.self->logical_ids; });
  api.define("LoadedExecutable_GetDeviceAssignment", [](Query<Self, OwnedText>& args) {
    args.answer = OwnedText(args.self->device_assignment);
  });
  api.define("LoadedExecutable_Fingerprint",
             [](Query<Self, Text>& args) { args.answer = Text(args.self->compiled->fingerprint); });
  api.define("LoadedExecutable_Delete", [](Action<Self>& args) { args.self->is_deleted = true; });
  api.define("LoadedExecutable_IsDeleted",
             [](Query<Self, bool>& args) { args.answer = args.self->is_deleted; });
}

void define_port_entries(Api& api) {
  using Self = Executable;
  api.define("Executable_NumOutputs",
             [](Query<Self, size_t>& args) { args.answer = args.self->results.types.size(); });
  api.define("Executable_OutputElementTypes",
             [](Query<Self, List<ElementType>>& args) { args.answer = args.self->results.types; });
  api.define("Executable_OutputDimensions", [](Query<Self, Dimensions>& args) {
    const Executable::Ports& results = args.self->results;
    args.answer = {results.ranks.size(), results.dims.data(), results.ranks.data()};
  });
  api.define("Executable_OutputMemoryKinds", [](Query<Self, Texts>& args) {
    args.answer = texts_of(args.self->results.memory_kinds);
  });
  api.define("Executable_ParameterMemoryKinds", [](Query<Self, Texts>& args) {
    args.answer = texts_of(args.self->parameters.memory_kinds);
  });
  // A program on one device has no shardings. Saying so spares jaxlib parsing the module.
  static ExtensionTable<2> shardings(ExtensionType::kShardings,
                                     {entry([](Query<Self, Texts>& args) {
                                        args.answer = texts_of(args.self->parameters.shardings);
                                      }),
                                      entry([](Query<Self, Texts>& args) {
                                        args.answer = texts_of(args.self->results.shardings);
                                      })});
  api.add(shardings.header);
}

}  // namespace

Executable::Ports::Ports(const std::vector<program::Port>& ports,
                         const std::vector<std::string>& sharding_protos) {
  for (const std::string& sharding : sharding_protos) {
    shardings.starts.push_back(sharding.data());
    shardings.sizes.push_back(sharding.size());
  }
  for (const program::Port& port : ports) {
    types.push_back(element_type_of(port.shape.dtype));
    dims.insert(dims.end(), port.shape.dims.begin(), port.shape.dims.end());
    ranks.push_back(port.shape.dims.size());
    memory_kinds.starts.push_back(port.memory_kind.data());
    memory_kinds.sizes.push_back(port.memory_kind.size());
    owned_layouts.push_back({port.shape.rank(), port.shape.minor_to_major});
  }
  for (const Layout& layout : owned_layouts) layouts.push_back(&layout);
}

Executable::Executable(const LoadedExecutable& source)
    : compiled(source.compiled),
      parameters(program().parameters, compiled->parameter_shardings),
      results(program().results, compiled->result_shardings) {
  if (!source.devices.empty()) loaded = source.executable->members().front();
  const program::Cost cost = program::cost(program());
  costs = {{"flops", static_cast<float>(cost.flops)},
           {"bytes accessed", static_cast<float>(cost.bytes_accessed)}};
}

void define_executable_entries(Api& api) {
  using Self = Executable;
  api.define("Client_Compile", [](CompileArgs& args) {
    args.executable = compile(*args.client, args.program->format.view(),
                              {args.program->code, args.program->size}, args.options.view())
                          .release();
  });
  api.define_destructor<Self>("Executable_Destroy");
  api.define("Executable_Name",
             [](Query<Self, Text>& args) { args.answer = Text(args.self->program().name); });
  api.define("Executable_NumReplicas",
             [](Query<Self, size_t>& args) { args.answer = args.self->program().replicas; });
  api.define("Executable_NumPartitions",
             [](Query<Self, size_t>& args) { args.answer = args.self->program().partitions; });
  api.define("Executable_SizeOfGeneratedCodeInBytes", [](Query<Self, int64_t>& args) {
    args.answer = program::memory_use(args.self->program()).code;
  });
  api.define("Executable_Fingerprint",
             [](Query<Self, Text>& args) { args.answer = Text(args.self->compiled->fingerprint); });
  api.define("Executable_GetCompileOptions", [](Query<Self, OwnedText>& args) {
    args.answer = OwnedText(args.self->compiled->options);
  });
  api.define("Executable_GetCostAnalysis",
             [](Query<Self, CountedList<NamedValue>>& args) { args.answer = args.self->costs; });
  api.define("Executable_GetCompiledMemoryStats",
             [](Query<Self, int64_t[15]>& args) { report_memory(args); });
  api.define("Executable_OptimizedProgram",
             [](Query<Self, ProgramText*>& args) { copy_optimized_module(args); });
  define_port_entries(api);
  define_loaded_entries(api);
}

}  // namespace jaxe::pjrt
