#include "runtime/driver/opencl/api.h"

#include "base/error.h"

namespace jaxe::driver::opencl {
namespace {

Handle first_platform(const std::string& library) {
  const Library loaded(library);
  void* (*find_function)(const char*) = nullptr;
  Status (*get_platforms)(uint32_t, Handle*, uint32_t*) = nullptr;
  assign(find_function, loaded.find("clGetExtensionFunctionAddress"));
  if (find_function) assign(get_platforms, find_function("clIcdGetPlatformIDsKHR"));
  Handle platform = nullptr;
  if (!get_platforms || get_platforms(1, &platform, nullptr) != 0 || !platform) {
    fail(ErrorCode::kNotFound, library, " offers no OpenCL platform");
  }
  return platform;
}

}  // namespace

Api::Api(const std::string& library) : platform(first_platform(library)) {
  // Every OpenCL object starts with a pointer to the table, whose order cl_khr_icd fixes.
  void* const* table = *static_cast<void* const**>(platform);
  assign(get_device_ids, table[2]);
  assign(get_device_info, table[3]);
  assign(create_context, table[4]);
  assign(release_queue, table[11]);
  assign(create_program_with_source, table[26]);
  assign(create_program_with_binary, table[27]);
  assign(release_program, table[29]);
  assign(build_program, table[30]);
  assign(get_program_info, table[32]);
  assign(get_program_build_info, table[33]);
  assign(create_kernel, table[34]);
  assign(release_kernel, table[37]);
  assign(get_kernel_info, table[39]);
  assign(get_kernel_work_group_info, table[40]);
  assign(finish, table[47]);
  assign(enqueue_kernel, table[59]);
  assign(create_queue, table[123]);
  assign(svm_allocate, table[126]);
  assign(svm_free, table[127]);
  assign(svm_copy, table[129]);
  assign(svm_set_argument, table[134]);

  void* (*find_extension)(Handle, const char*) = nullptr;
  assign(find_extension, table[107]);
  assign(usm_allocate_device, find_extension(platform, "clDeviceMemAllocINTEL"));
  assign(usm_allocate_shared, find_extension(platform, "clSharedMemAllocINTEL"));
  assign(usm_allocate_host, find_extension(platform, "clHostMemAllocINTEL"));
  assign(usm_free, find_extension(platform, "clMemFreeINTEL"));
  assign(usm_copy, find_extension(platform, "clEnqueueMemcpyINTEL"));
  assign(usm_set_argument, find_extension(platform, "clSetKernelArgMemPointerINTEL"));
  assign(get_function_pointer, find_extension(platform, "clGetDeviceFunctionPointerINTEL"));
}

void check(Status status, std::string_view action) {
  if (status == 0) return;
  // CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES and CL_OUT_OF_HOST_MEMORY.
  const bool exhausted = status <= -4 && status >= -6;
  fail(exhausted ? ErrorCode::kResourceExhausted : ErrorCode::kInternal, "OpenCL could not ",
       action, " (error ", status, ")");
}

}  // namespace jaxe::driver::opencl
