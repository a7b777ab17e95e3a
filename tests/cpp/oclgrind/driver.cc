// Makes Oclgrind a driver for JAXE_OPENCL_DRIVER. It interprets kernels, and logs data races,
// divergent barriers and bad accesses. What it lacks is added here: shared virtual memory, a GPU's
// description and that GPU's built-ins.
//
// STAND_IN_DROP_BARRIER=N removes the Nth barrier, from 1, from the source of each program.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "posed_gpu.h"
#include "runtime/driver/library.h"
#include "sub_groups.h"

namespace stand_in {
namespace {

constexpr size_t kAlignment = 128;

struct Allocation {
  size_t size = 0;
  std::map<size_t, cl_mem> buffers;  // by offset; the one at 0 is the parent of the others
};

cl_icd_dispatch real;
std::recursive_mutex mutex;  // Oclgrind serves one thread at a time
std::map<char*, Allocation, std::greater<>> allocations;

template <auto kMember, typename... Arguments>
auto locked(Arguments... arguments) {
  const std::lock_guard lock(mutex);
  return (real.*kMember)(arguments...);
}

cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void* value,
                   size_t* written) {
  const std::optional<std::string> answer = posed_answer(name);
  if (!answer) return real.clGetDeviceInfo(device, name, size, value, written);
  if (value && size < answer->size()) return CL_INVALID_VALUE;
  if (value) answer->copy(static_cast<char*>(value), size);
  if (written) *written = answer->size();
  return CL_SUCCESS;
}

std::string without_barrier(std::string source, int number) {
  constexpr std::string_view kCall = " barrier(";
  for (size_t at = source.find(kCall); at != source.npos; at = source.find(kCall, at + 1)) {
    if (--number == 0) return source.replace(at, kCall.size(), " (void)(");
  }
  return source;
}

// jaxe gives one string, which ends in a zero.
cl_program create_program(cl_context context, cl_uint, const char** strings, const size_t*,
                          cl_int* status) {
  const std::lock_guard lock(mutex);
  const char* dropped = std::getenv("STAND_IN_DROP_BARRIER");
  const std::string source =
      with_builtins(without_barrier(*strings, dropped ? std::stoi(dropped) : 0), posed_gpu());
  const char* text = source.c_str();
  return real.clCreateProgramWithSource(context, 1, &text, nullptr, status);
}

// Oclgrind knows none of Intel's options, and has no generic pointers.
cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char*,
             void (*)(cl_program, void*), void*) {
  const std::lock_guard lock(mutex);
  return real.clBuildProgram(program, count, devices,
                             "-cl-std=CL1.2 -w -O1 -disable-lifetime-markers", nullptr, nullptr);
}

void* allocate(cl_context context, cl_svm_mem_flags, size_t size, cl_uint) {
  const std::lock_guard lock(mutex);
  auto* base =
      static_cast<char*>(std::aligned_alloc(kAlignment, (size / kAlignment + 1) * kAlignment));
  cl_mem buffer = real.clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, base, nullptr);
  if (!buffer) return std::free(base), nullptr;
  allocations[base] = {size, {{0, buffer}}};
  return base;
}

void release(cl_context, void* base) {
  const std::lock_guard lock(mutex);
  const auto node = allocations.extract(static_cast<char*>(base));
  for (const auto& [offset, buffer] : node.mapped().buffers) real.clReleaseMemObject(buffer);
  std::free(base);
}

cl_int copy(cl_command_queue, cl_bool, void* destination, const void* source, size_t size, cl_uint,
            const cl_event*, cl_event*) {
  std::memmove(destination, source, size);
  return CL_SUCCESS;
}

cl_int set_pointer(cl_kernel kernel, cl_uint index, const void* pointer) {
  const std::lock_guard lock(mutex);
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  const auto found = allocations.lower_bound(address);
  cl_mem buffer = nullptr;
  if (found != allocations.end() && address < found->first + found->second.size) {
    auto& [size, buffers] = found->second;
    const size_t offset = address - found->first;
    const cl_buffer_region region{offset, size - offset};
    if (!buffers.contains(offset)) {
      buffers[offset] =
          real.clCreateSubBuffer(buffers[0], 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
    }
    buffer = buffers[offset];
  }
  return real.clSetKernelArg(kernel, index, sizeof(cl_mem), &buffer);
}

// Runs at once, so that copies need no queue.
cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
              const size_t* items, const size_t* group, cl_uint, const cl_event*, cl_event*) {
  const std::lock_guard lock(mutex);
  const cl_int status =
      real.clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, 0, nullptr, nullptr);
  return status == CL_SUCCESS ? real.clFinish(queue) : status;
}

cl_int platforms(cl_uint, cl_platform_id* platform, cl_uint* count) {
  static const cl_platform_id patched = []() -> cl_platform_id {
    void* (*find)(const char*) = nullptr;
    jaxe::driver::assign(
        find, jaxe::driver::Library(OCLGRIND_DRIVER).find("clGetExtensionFunctionAddress"));
    add_builtins_to_oclgrind(posed_gpu());
    cl_platform_id found = nullptr;
    reinterpret_cast<decltype(&platforms)>(find("clIcdGetPlatformIDsKHR"))(1, &found, nullptr);
    cl_icd_dispatch& table = **reinterpret_cast<cl_icd_dispatch**>(found);
    // Oclgrind's table may end before that of the header.
    std::memcpy(&real, &table, offsetof(cl_icd_dispatch, clSetKernelExecInfo));
    table.clGetDeviceInfo = device_info;
    table.clSVMAlloc = allocate;
    table.clSVMFree = release;
    table.clEnqueueSVMMemcpy = copy;
    table.clSetKernelArgSVMPointer = set_pointer;
    table.clEnqueueNDRangeKernel = launch;
    table.clCreateProgramWithSource = create_program;
    table.clBuildProgram = build;
    table.clCreateKernel = locked<&cl_icd_dispatch::clCreateKernel>;
    table.clReleaseKernel = locked<&cl_icd_dispatch::clReleaseKernel>;
    table.clReleaseProgram = locked<&cl_icd_dispatch::clReleaseProgram>;
    return found;
  }();
  if (platform) *platform = patched;
  if (count) *count = 1;
  return CL_SUCCESS;
}

}  // namespace
}  // namespace stand_in

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(
    const char* name) {
  return std::strcmp(name, "clIcdGetPlatformIDsKHR") == 0
             ? reinterpret_cast<void*>(stand_in::platforms)
             : nullptr;
}
