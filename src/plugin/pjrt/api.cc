#include "plugin/pjrt/api.h"

#include <algorithm>
#include <utility>

namespace jaxe::pjrt {
namespace {

constexpr int kMinorVersion = 114;

// In the order of the table.
// clang-format off
constexpr std::string_view kEntryNames[] = {
    "Error_Destroy", "Error_Message", "Error_GetCode", "Plugin_Initialize", "Plugin_Attributes",
    "Event_Destroy", "Event_IsReady", "Event_Error", "Event_Await", "Event_OnReady",
    "Client_Create", "Client_Destroy", "Client_PlatformName", "Client_ProcessIndex",
    "Client_PlatformVersion", "Client_Devices", "Client_AddressableDevices", "Client_LookupDevice",
    "Client_LookupAddressableDevice", "Client_AddressableMemories", "Client_Compile",
    "Client_DefaultDeviceAssignment", "Client_BufferFromHostBuffer", "DeviceDescription_Id",
    "DeviceDescription_ProcessIndex", "DeviceDescription_Attributes", "DeviceDescription_Kind",
    "DeviceDescription_DebugString", "DeviceDescription_ToString", "Device_GetDescription",
    "Device_IsAddressable", "Device_LocalHardwareId", "Device_AddressableMemories",
    "Device_DefaultMemory", "Device_MemoryStats", "Memory_Id", "Memory_Kind", "Memory_DebugString",
    "Memory_ToString", "Memory_AddressableByDevices", "Executable_Destroy", "Executable_Name",
    "Executable_NumReplicas", "Executable_NumPartitions", "Executable_NumOutputs",
    "Executable_SizeOfGeneratedCodeInBytes", "Executable_GetCostAnalysis",
    "Executable_OutputMemoryKinds", "Executable_OptimizedProgram", "Executable_Serialize",
    "LoadedExecutable_Destroy", "LoadedExecutable_GetExecutable",
    "LoadedExecutable_AddressableDevices", "LoadedExecutable_Delete", "LoadedExecutable_IsDeleted",
    "LoadedExecutable_Execute", "Executable_DeserializeAndLoad", "LoadedExecutable_Fingerprint",
    "Buffer_Destroy", "Buffer_ElementType", "Buffer_Dimensions", "Buffer_UnpaddedDimensions",
    "Buffer_DynamicDimensionIndices", "Buffer_GetMemoryLayout", "Buffer_OnDeviceSizeInBytes",
    "Buffer_Device", "Buffer_Memory", "Buffer_Delete", "Buffer_IsDeleted", "Buffer_CopyToDevice",
    "Buffer_ToHostBuffer", "Buffer_IsOnCpu", "Buffer_ReadyEvent", "Buffer_UnsafePointer",
    "Buffer_IncreaseExternalReferenceCount", "Buffer_DecreaseExternalReferenceCount",
    "Buffer_OpaqueDeviceMemoryDataPointer", "CopyToDeviceStream_Destroy",
    "CopyToDeviceStream_AddChunk", "CopyToDeviceStream_TotalBytes",
    "CopyToDeviceStream_GranuleSize", "CopyToDeviceStream_CurrentBytes",
    "TopologyDescription_Create", "TopologyDescription_Destroy", "TopologyDescription_PlatformName",
    "TopologyDescription_PlatformVersion", "TopologyDescription_GetDeviceDescriptions",
    "TopologyDescription_Serialize", "TopologyDescription_Attributes", "Compile",
    "Executable_OutputElementTypes", "Executable_OutputDimensions", "Buffer_CopyToMemory",
    "Client_CreateViewOfDeviceBuffer", "Executable_Fingerprint", "Client_TopologyDescription",
    "Executable_GetCompiledMemoryStats", "Memory_Kind_Id", "ExecuteContext_Create",
    "ExecuteContext_Destroy", "Buffer_CopyRawToHost", "AsyncHostToDeviceTransferManager_Destroy",
    "AsyncHostToDeviceTransferManager_TransferData", "Client_CreateBuffersForAsyncHostToDevice",
    "AsyncHostToDeviceTransferManager_RetrieveBuffer", "AsyncHostToDeviceTransferManager_Device",
    "AsyncHostToDeviceTransferManager_BufferCount", "AsyncHostToDeviceTransferManager_BufferSize",
    "AsyncHostToDeviceTransferManager_SetBufferError",
    "AsyncHostToDeviceTransferManager_AddMetadata", "Client_DmaMap", "Client_DmaUnmap",
    "Client_CreateUninitializedBuffer", "Client_UpdateGlobalProcessInfo",
    "TopologyDescription_Deserialize", "Client_CreateAliasBuffer", "Client_FulfillAliasBuffer",
    "LoadedExecutable_GetDeviceAssignment", "Client_CreateErrorBuffer",
    "AsyncHostToDeviceTransferManager_TransferLiteral", "Buffer_CopyRawToHostFuture",
    "Device_PoisonExecution", "Device_CreateAsyncTrackingEvent", "AsyncTrackingEvent_Destroy",
    "Executable_GetCompileOptions", "Buffer_DonateWithControlDependency", "Event_Create",
    "Event_Set", "Device_GetAttributes", "Client_Load",
    "LoadedExecutable_AddressableDeviceLogicalIds", "Buffer_Bitcast", "Error_ForEachPayload",
    "TopologyDescription_Fingerprint", "Executable_ParameterMemoryKinds", "Device_ClearMemoryStats",
    "TopologyDescription_MakeCanonicalShapeForMemorySpace",
    "TopologyDescription_GetMemorySpaceKindIds",
};
// clang-format on

Failure* refuse(size_t index) {
  const std::string name = index < std::size(kEntryNames) ? concat("PJRT_", kEntryNames[index])
                                                          : concat("PJRT entry ", index);
  return make_failure(Error(ErrorCode::kUnimplemented, name + " is not implemented by jaxe"));
}

template <size_t... kIndices>
std::array<Entry, sizeof...(kIndices)> refusals(std::index_sequence<kIndices...> /*unused*/) {
  return {[](void*) { return refuse(kIndices); }...};
}

}  // namespace

Api::Api()
    : struct_size_(offsetof(Api, entries_) + std::size(kEntryNames) * sizeof(Entry)),
      version_{{sizeof version_}, 0, kMinorVersion},
      entries_(refusals(std::make_index_sequence<kCapacity>())) {
  define_event_entries(*this);
  define_client_entries(*this);
  define_buffer_entries(*this);
  define_remote_transfer_entries(*this);
  define_executable_entries(*this);
  define_serialization_entries(*this);
  define_profiler_entries(*this);
  define_layout_entries(*this);
  define_ffi_entries(*this);
  define_transform_entries(*this);
}

void Api::add(Extension& extension) { extension.next = std::exchange(extensions_, &extension); }

Entry& Api::slot(std::string_view name) {
  const auto* found = std::find(std::begin(kEntryNames), std::end(kEntryNames), name);
  if (found == std::end(kEntryNames)) internal("PJRT has no entry called ", name);
  return entries_[found - std::begin(kEntryNames)];
}

}  // namespace jaxe::pjrt

extern "C" __attribute__((visibility("default"))) const jaxe::pjrt::Api* GetPjrtApi() {
  static const jaxe::pjrt::Api api;
  return &api;
}
