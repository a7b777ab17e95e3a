// The stand-in's modules and kernels.

#include <cstring>

#include "base/error.h"
#include "stand_in.h"

using namespace stand_in;

struct _ze_module_build_log_handle_t {
  std::string text;
};

namespace {

// Goes before a source, and takes the place of the emulated built-in.
std::string faulty_builtin() {
  const std::string name = variable("STAND_IN_FAULTY_BUILTIN");
  if (name.empty()) return "";
  const bool is_missing = variable("STAND_IN_FAULT") == "missing";
  return jaxe::concat(
      "#undef ", name, "\n#define ", name, is_missing ? " no_such_builtin" : " wrong", "\n",
      "static __attribute__((overloadable)) float8 wrong(int8 a, int8 b, float8 sum) { return sum; "
      "}\n",
      "static __attribute__((overloadable)) uint8 wrong(const __local uint* p) { return *p; }\n");
}

ze_result_t answer_bytes(const std::string& bytes, size_t* size, void* answer) {
  if (answer) std::memcpy(answer, bytes.data(), std::min(*size, bytes.size()));
  *size = bytes.size();
  return ZE_RESULT_SUCCESS;
}

}  // namespace

// A native binary is the CPU's, behind one byte that says whether it is wide.
ze_result_t zeModuleCreate(ze_context_handle_t context, ze_device_handle_t device,
                           const ze_module_desc_t* description, ze_module_handle_t* module,
                           ze_module_build_log_handle_t* log) {
  require_type(description, ZE_STRUCTURE_TYPE_MODULE_DESC);
  require(description->inputSize > 0, "a module must not be empty");
  std::string code(reinterpret_cast<const char*>(description->pInputModule),
                   description->inputSize);
  const auto held = lock();
  context->use_with(device);
  jaxe::driver::Builder& builder = context->cpu->builder();
  *log = new _ze_module_build_log_handle_t;
  try {
    if (description->format == ZE_MODULE_FORMAT_NATIVE) {
      *module = new _ze_module_handle_t{builder.load(code.substr(1)), code.front() == 'w'};
      return ZE_RESULT_SUCCESS;
    }
    ++state().counts["builds"];
    const auto has_flag = [&](const char* flag) {
      return std::strstr(description->pBuildFlags, flag) != nullptr;
    };
    require(has_flag("-cl-fp32-correctly-rounded-divide-sqrt"),
            "division is inexact unless the build asks otherwise");
    if (has_flag("-ze-fp64-gen-emu")) ++state().counts["builds with emulation"];
    code.insert(0, faulty_builtin());
    const jaxe::driver::KernelSource source{"", code};
    *module = new _ze_module_handle_t{builder.build({&source, 1}),
                                      has_flag("-ze-opt-greater-than-4GB-buffer-required")};
    return ZE_RESULT_SUCCESS;
  } catch (const jaxe::Error& error) {
    (*log)->text = error.what();
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
}

ze_result_t zeModuleDestroy(ze_module_handle_t module) {
  require(module->kernel_count == 0, "kernels must be destroyed before their module");
  delete module;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeModuleGetNativeBinary(ze_module_handle_t module, size_t* size, uint8_t* binary) {
  return answer_bytes((module->is_wide ? 'w' : 'n') + module->module->binary(), size, binary);
}

ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t log, size_t* size, char* text) {
  return answer_bytes(log->text + '\0', size, text);
}

ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t log) {
  delete log;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelCreate(ze_module_handle_t module, const ze_kernel_desc_t* description,
                           ze_kernel_handle_t* kernel) {
  require_type(description, ZE_STRUCTURE_TYPE_KERNEL_DESC);
  const auto held = lock();
  try {
    const auto found = module->module->kernel({description->pKernelName});
    *kernel = new _ze_kernel_handle_t{module, found, std::vector<void*>(found->argument_count)};
  } catch (const jaxe::Error&) {
    return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
  }
  ++module->kernel_count;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelDestroy(ze_kernel_handle_t kernel) {
  const auto held = lock();
  --kernel->module->kernel_count;
  delete kernel;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelGetProperties(ze_kernel_handle_t kernel, ze_kernel_properties_t* properties) {
  require_type(properties, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
  *properties = {.stype = properties->stype,
                 .numKernelArgs = static_cast<uint32_t>(kernel->arguments.size()),
                 .localMemSize = static_cast<uint32_t>(kernel->kernel->local_memory_bytes)};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
  kernel->group_size = x * y * z;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t size,
                                     const void* value) {
  require(index < kernel->arguments.size() && size == sizeof(void*),
          "an argument must be one of the kernel's, with its size");
  std::memcpy(&kernel->arguments[index], value, size);
  return ZE_RESULT_SUCCESS;
}
