#include "runtime/driver/level_zero/api.h"

#include <cstdio>

#include "base/error.h"

namespace jaxe::driver::level_zero {

Api::Api() {
  const Library loader("libze_loader.so.1");
  loader.bind(init, "zeInit");
  loader.bind(get_drivers, "zeDriverGet");
  loader.bind(get_api_version, "zeDriverGetApiVersion");
  loader.bind(get_driver_properties, "zeDriverGetProperties");
  loader.bind(get_extension, "zeDriverGetExtensionFunctionAddress");
  loader.bind(get_devices, "zeDeviceGet");
  loader.bind(get_tiles, "zeDeviceGetSubDevices");
  loader.bind(get_device_properties, "zeDeviceGetProperties");
  loader.bind(get_compute_properties, "zeDeviceGetComputeProperties");
  loader.bind(get_module_properties, "zeDeviceGetModuleProperties");
  loader.bind(get_engines, "zeDeviceGetCommandQueueGroupProperties");
  loader.bind(get_memories, "zeDeviceGetMemoryProperties");
  loader.bind(get_status, "zeDeviceGetStatus");
  loader.bind(can_access_peer, "zeDeviceCanAccessPeer");
  loader.bind(create_context, "zeContextCreate");
  loader.bind(allocate_device, "zeMemAllocDevice");
  loader.bind(allocate_host, "zeMemAllocHost");
  loader.bind(allocate_shared, "zeMemAllocShared");
  loader.bind(free, "zeMemFree");
  loader.bind(get_allocation_properties, "zeMemGetAllocProperties");
  loader.bind(get_address_range, "zeMemGetAddressRange");
  loader.bind(get_ipc_handle, "zeMemGetIpcHandle");
  loader.bind(open_ipc_handle, "zeMemOpenIpcHandle");
  loader.bind(close_ipc_handle, "zeMemCloseIpcHandle");
  loader.bind(create_module, "zeModuleCreate");
  loader.bind(destroy_module, "zeModuleDestroy");
  loader.bind(get_binary, "zeModuleGetNativeBinary");
  loader.bind(get_log, "zeModuleBuildLogGetString");
  loader.bind(destroy_log, "zeModuleBuildLogDestroy");
  loader.bind(create_kernel, "zeKernelCreate");
  loader.bind(destroy_kernel, "zeKernelDestroy");
  loader.bind(get_kernel_properties, "zeKernelGetProperties");
  loader.bind(set_group_size, "zeKernelSetGroupSize");
  loader.bind(set_argument, "zeKernelSetArgumentValue");
  loader.bind(create_immediate_list, "zeCommandListCreateImmediate");
  loader.bind(create_list, "zeCommandListCreate");
  loader.bind(close_list, "zeCommandListClose");
  loader.bind(destroy_list, "zeCommandListDestroy");
  loader.bind(append_barrier, "zeCommandListAppendBarrier");
  loader.bind(append_copy, "zeCommandListAppendMemoryCopy");
  loader.bind(append_copy_from, "zeCommandListAppendMemoryCopyFromContext");
  loader.bind(append_launch, "zeCommandListAppendLaunchKernel");
  loader.bind(create_queue, "zeCommandQueueCreate");
  loader.bind(execute_lists, "zeCommandQueueExecuteCommandLists");
  loader.bind(wait_for_queue, "zeCommandQueueSynchronize");
  loader.bind(destroy_queue, "zeCommandQueueDestroy");
  loader.bind(create_event_pool, "zeEventPoolCreate");
  loader.bind(destroy_event_pool, "zeEventPoolDestroy");
  loader.bind(create_event, "zeEventCreate");
  loader.bind(wait_for_event, "zeEventHostSynchronize");
  loader.bind(reset_event, "zeEventHostReset");
  loader.bind(destroy_event, "zeEventDestroy");
  assign(put_ipc_handle, loader.find("zeMemPutIpcHandle"));
  assign(translate_handle, loader.find("zelLoaderTranslateHandle"));
}

void check(Result result, std::string_view action) {
  if (result == 0) return;
  char code[16];
  std::snprintf(code, sizeof code, "%#x", result);
  if (result == kDeviceLost || result == kDeviceRequiresReset) {
    fail(ErrorCode::kUnavailable, "the GPU was lost (Level Zero error ", code,
         "), and its arrays with it. The system resets a GPU whose kernel faults or runs for too "
         "long. Restart the process");
  }
  const bool exhausted = result == kOutOfHostMemory || result == kOutOfDeviceMemory;
  fail(exhausted ? ErrorCode::kResourceExhausted : ErrorCode::kInternal, "Level Zero could not ",
       action, exhausted ? ": out of memory" : "", " (error ", code, ")");
}

}  // namespace jaxe::driver::level_zero
