// Intel's CPU runtime (the library REAL), with other code at the addresses that it gives out for
// kernels. The variable FAULT says what that code does.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Positions in the table of cl_khr_icd.
enum { kGetDeviceIds = 2, kFindExtension = 107, kEntries = 135 };

static void* table[kEntries];
static void** platform = table;
static void*** real;

static int fault_is(const char* name) { return strcmp(getenv("FAULT"), name) == 0; }

static void kernel_code(void) {
  if (fault_is("crash")) raise(SIGSEGV);
  while (fault_is("hang")) pause();
}

static int get_function_pointer(void* device, void* program, const char* name, uint64_t* address) {
  *address = (uint64_t)kernel_code;
  return fault_is("error") ? -59 : 0;
}

static void* find_extension(void* own, const char* name) {
  if (strcmp(name, "clGetDeviceFunctionPointerINTEL") == 0)
    return fault_is("absent") ? NULL : get_function_pointer;
  return ((void* (*)(void*, const char*))(*real)[kFindExtension])(real, name);
}

static int get_device_ids(void* own, uint64_t type, uint32_t room, void** ids, uint32_t* count) {
  int (*get)(void*, uint64_t, uint32_t, void**, uint32_t*) = (*real)[kGetDeviceIds];
  return get(real, type, room, ids, count);
}

static int get_platforms(uint32_t room, void** platforms, uint32_t* count) {
  void* (*find)(const char*) = dlsym(dlopen(REAL, RTLD_NOW), "clGetExtensionFunctionAddress");
  int (*get)(uint32_t, void****, uint32_t*) = find("clIcdGetPlatformIDsKHR");
  const int status = get(1, &real, count);
  memcpy(table, *real, sizeof table);
  table[kGetDeviceIds] = get_device_ids;
  table[kFindExtension] = find_extension;
  *platforms = &platform;
  return status;
}

void* clGetExtensionFunctionAddress(const char* name) { return get_platforms; }
