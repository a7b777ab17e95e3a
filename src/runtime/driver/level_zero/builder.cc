#include "runtime/driver/level_zero/builder.h"

#include "base/log.h"
#include "runtime/driver/build_options.h"

namespace jaxe::driver::level_zero {
namespace {

std::string query_bytes(Result (*function)(Handle, size_t*, char*), Handle subject) {
  size_t size = 0;
  check(function(subject, &size, nullptr), "answer a query");
  std::string bytes(size, '\0');
  check(function(subject, &size, bytes.data()), "answer a query");
  return bytes;
}

class ZeModule final : public Module, public std::enable_shared_from_this<ZeModule> {
 public:
  ZeModule(const Api& api, Owned handle) : api_(api), handle_(std::move(handle)) {}

  std::shared_ptr<const Kernel> kernel(const KernelSource& source) const override {
    auto kernel = std::make_shared<ZeKernel>();
    kernel->module = shared_from_this();
    kernel->name = source.name;
    const KernelDescription description{.name = kernel->name.c_str()};
    kernel->handle = create("find the kernel " + kernel->name, api_.destroy_kernel,
                            api_.create_kernel, handle_.get(), &description);
    const KernelProperties properties = query(api_.get_kernel_properties, kernel->handle.get());
    kernel->argument_count = properties.argument_count;
    kernel->local_memory_bytes = properties.local_bytes;
    if (properties.spill_bytes > 0) {
      log_line(LogLevel::kInfo, concat("the kernel ", kernel->name, " spills ",
                                       properties.spill_bytes, " bytes of registers"));
    }
    return kernel;
  }

  std::string binary() const override { return query_bytes(api_.get_binary, handle_.get()); }

 private:
  const Api& api_;
  Owned handle_;
};

}  // namespace

ZeBuilder::ZeBuilder(Context& context, const Ocloc& ocloc, const DeviceInfo& info)
    : context_(context),
      ocloc_(ocloc),
      options_(build_options("CL2.0", kIntelGpusRoundCorrectly)),
      binary_format_(concat("level_zero\n", info.name, "\n", context.properties.device_id, "\n",
                            info.driver_version, "\n", options_)) {}

std::shared_ptr<const Module> ZeBuilder::build(std::span<const KernelSource> sources) {
  std::string text;
  for (const KernelSource& source : sources) text += concat(source.text, "\n");
  const KernelSource flags = sources.empty() ? KernelSource() : sources[0];
  const std::string spirv =
      ocloc_.to_spirv(text, context_.properties.device_id, options_, flags.emulates_fp64);
  std::string options = options_;
  if (flags.large_allocations) options += " -ze-opt-greater-than-4GB-buffer-required";
  if (flags.large_registers) options += " -ze-opt-large-register-file";
  if (flags.emulates_fp64) options += " -ze-fp64-gen-emu";
  return create_module(ModuleDescription::kSpirv, spirv, options);
}

std::shared_ptr<const Module> ZeBuilder::load(std::string_view binary) {
  return create_module(ModuleDescription::kNative, binary, "");
}

std::shared_ptr<const Module> ZeBuilder::create_module(ModuleDescription::Format format,
                                                       std::string_view code,
                                                       const std::string& options) {
  const Api& api = context_.api;
  const ModuleDescription description{{}, format, code.size(), code.data(), options.c_str()};
  Handle module = nullptr;
  Handle log = nullptr;
  const Result result =
      api.create_module(context_.handle(), context_.device, &description, &module, &log);
  const Owned owned_log(log, api.destroy_log);
  if (result == 0) return std::make_shared<ZeModule>(api, Owned(module, api.destroy_module));
  if (result != kBuildFailure && result != kLinkFailure) check(result, "load the kernels");
  std::string text = log ? query_bytes(api.get_log, log) : "";
  std::erase(text, '\0');
  fail_build("Level Zero", result,
             text.empty() ? "The driver gives no reason, as for too much local memory." : text);
}

}  // namespace jaxe::driver::level_zero
