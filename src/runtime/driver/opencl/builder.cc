#include "runtime/driver/opencl/builder.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/wire.h"
#include "runtime/driver/build_options.h"

namespace jaxe::driver::opencl {
namespace {

// The include guard of the header in which Intel's CPU runtime declares its sub-group functions.
// Parsing that takes a third of the time of a small build.
constexpr std::string_view kWithoutSubGroupHeader = " -D_OPENCL_CTH_";

constexpr std::pair<const char*, const char*> kWorkItemQueries[] = {
    {"get_group_id", "jaxe_group"},
    {"get_global_id", "jaxe_group"},
    {"get_num_groups", "jaxe_groups"},
    {"get_global_size", "jaxe_groups"},
    {"get_local_id", "0"},
    {"get_local_size", "1"},
};

std::string as_plain_function(const KernelSource& source) {
  std::string before =
      concat("#define ", source.name, "(...) __attribute__((reqd_work_group_size(1, 1, 1))) ",
             source.name, "(ulong jaxe_group, ulong jaxe_groups, __VA_ARGS__)\n");
  std::string after = concat("\n#undef ", source.name, "\n");
  for (const auto& [query, answer] : kWorkItemQueries) {
    before += concat("#define ", query, "(dimension) ((size_t)", answer, ")\n");
    after += concat("#undef ", query, "\n");
  }
  return concat(before, source.text, after);
}

// A module's binary starts with what it knows of each plain function. Asking the driver takes a
// kernel object, for which that parses the whole program once more.
enum BinaryField { kName = 1, kArgumentCount = 2, kPrivateBytes = 3, kProgram = 4 };

struct PlainFunction {
  int64_t argument_count = 0;
  int64_t private_bytes = 0;
};
using PlainFunctions = std::map<std::string, PlainFunction>;

class ClModule final : public Module, public std::enable_shared_from_this<ClModule> {
 public:
  ClModule(const Context& context, Owned program, PlainFunctions functions = {})
      : context_(context), program_(std::move(program)), functions_(std::move(functions)) {}

  void add_plain_function(const std::string& name) {
    const Owned handle = create_kernel(name);
    functions_[name] = {argument_count(handle) - int64_t{ClKernel::kLeadingArguments},
                        memory_bytes(handle, kKernelPrivateMemorySize)};
  }

  std::shared_ptr<const Kernel> kernel(const KernelSource& source) const override {
    auto kernel = std::make_shared<ClKernel>();
    kernel->context = &context_;
    kernel->module = shared_from_this();
    kernel->name = source.name;
    const auto plain = functions_.find(kernel->name);
    if (plain == functions_.end()) {
      kernel->handle = create_kernel(kernel->name);
      kernel->argument_count = argument_count(kernel->handle);
      kernel->local_memory_bytes = memory_bytes(kernel->handle, kKernelLocalMemorySize);
      return kernel;
    }
    uint64_t address = 0;
    check(context_.api.get_function_pointer(context_.device, program_.get(), kernel->name.c_str(),
                                            &address),
          "find the code of " + kernel->name);
    kernel->function = reinterpret_cast<ClKernel::Function>(address);
    kernel->argument_count = plain->second.argument_count;
    kernel->private_bytes = plain->second.private_bytes;
    return kernel;
  }

  std::string binary() const override {
    const Api::GetInfo get_info = context_.api.get_program_info;
    std::string bytes(query<size_t>(get_info, program_.get(), kProgramBinarySizes), '\0');
    char* destination = bytes.data();
    check(get_info(program_.get(), kProgramBinaries, sizeof destination, &destination, nullptr),
          "return a program's binary");
    wire::Writer writer;
    for (const auto& [name, function] : functions_) {
      writer.bytes(kName, name)
          .integer(kArgumentCount, function.argument_count)
          .integer(kPrivateBytes, function.private_bytes);
    }
    return writer.bytes(kProgram, bytes).data();
  }

 private:
  Owned create_kernel(const std::string& name) const {
    Status status = 0;
    Owned handle(context_.api.create_kernel(program_.get(), name.c_str(), &status),
                 context_.api.release_kernel);
    check(status, "find the kernel " + name);
    return handle;
  }

  int64_t argument_count(const Owned& kernel) const {
    return query<uint32_t>(context_.api.get_kernel_info, kernel.get(), kKernelArgumentCount);
  }

  int64_t memory_bytes(const Owned& kernel, Query kind) const {
    return query<int64_t>(context_.api.get_kernel_work_group_info, kernel.get(), context_.device,
                          kind);
  }

  const Context& context_;
  Owned program_;
  PlainFunctions functions_;
};

// Intel's compilers take 2.0 whatever the device says, and fail on 3.0 for some.
std::string build_options_for(const Context& context) {
  const bool is_version_3 = !context.has_usm && context.text(kDeviceVersion) >= "OpenCL 3";
  const bool says_so = context.number(kDeviceSingleFpConfig) & kCorrectlyRoundedDivideSqrt;
  return build_options(is_version_3 ? "CL3.0" : "CL2.0",
                       context.is_intel_gpu ? kIntelGpusRoundCorrectly : says_so);
}

}  // namespace

void ClKernel::enqueue(Handle queue, std::span<void* const> arguments, int64_t group_count,
                       int64_t group_size) const {
  const Api& api = context->api;
  const Api::SetPointer set = context->has_usm ? api.usm_set_argument : api.svm_set_argument;
  const size_t global = group_count * group_size;
  const size_t local = group_size;
  const std::lock_guard lock(mutex);
  for (size_t index = 0; index < arguments.size(); ++index) {
    check(set(handle.get(), index, arguments[index]), "set a kernel's argument");
  }
  check(api.enqueue_kernel(queue, handle.get(), 1, nullptr, &global, &local, 0, nullptr, nullptr),
        "launch a kernel");
}

ClBuilder::ClBuilder(const Context& context, const std::string& machine, bool direct_calls)
    : context_(context),
      direct_calls_(direct_calls),
      options_(build_options_for(context)),
      binary_format_(concat("opencl 2\n", context.text(kDeviceName), "\n",
                            context.text(kDriverVersion), "\n", machine, "\n", options_, "\n",
                            direct_calls ? as_plain_function({"name", "text"}) : "")) {}

std::shared_ptr<const Module> ClBuilder::build(std::span<const KernelSource> sources) {
  std::string text;
  for (const KernelSource& source : sources) {
    text += direct_calls_ && source.plain_function ? as_plain_function(source)
                                                   : concat(source.text, "\n");
  }
  const char* start = text.c_str();
  Status status = 0;
  Owned program(
      context_.api.create_program_with_source(context_.handle(), 1, &start, nullptr, &status),
      context_.api.release_program);
  check(status, "create a program");
  const bool are_plain = std::all_of(sources.begin(), sources.end(),
                                     [](const auto& source) { return source.plain_function; });
  std::string options = options_;
  if (are_plain && !context_.is_intel_gpu) options += kWithoutSubGroupHeader;
  if (context_.is_intel_gpu && !sources.empty()) {
    if (sources[0].large_allocations) options += " -cl-intel-greater-than-4GB-buffer-required";
    if (sources[0].large_registers) options += " -cl-intel-256-GRF-per-thread";
  }
  finish(program, options);
  auto module = std::make_shared<ClModule>(context_, std::move(program));
  for (const KernelSource& source : sources) {
    if (direct_calls_ && source.plain_function)
      module->add_plain_function(std::string(source.name));
  }
  return module;
}

std::shared_ptr<const Module> ClBuilder::load(std::string_view binary) {
  PlainFunctions functions;
  std::string name;
  std::string_view bytes;
  for (const wire::Field& field : wire::fields(binary)) {
    if (field.number() == kName) functions.try_emplace(name = field.bytes());
    if (field.number() == kArgumentCount) functions[name].argument_count = field.integer();
    if (field.number() == kPrivateBytes) functions[name].private_bytes = field.integer();
    if (field.number() == kProgram) bytes = field.bytes();
  }
  const char* start = bytes.data();
  const size_t size = bytes.size();
  Status status = 0;
  Owned program(context_.api.create_program_with_binary(context_.handle(), 1, &context_.device,
                                                        &size, &start, nullptr, &status),
                context_.api.release_program);
  check(status, "load a program's binary");
  finish(program, options_);
  return std::make_shared<ClModule>(context_, std::move(program), std::move(functions));
}

void ClBuilder::finish(const Owned& program, const std::string& options) const {
  const Api& api = context_.api;
  const Status status =
      api.build_program(program.get(), 1, &context_.device, options.c_str(), nullptr, nullptr);
  if (status != 0) {
    const auto log = query_list<std::string>(api.get_program_build_info, program.get(),
                                             context_.device, kProgramBuildLog);
    fail_build("OpenCL", status, log);
  }
}

}  // namespace jaxe::driver::opencl
