// A stand-in for the Level Zero loader, on the CPU device. It does the least that the specification
// allows: nothing runs until the host waits for it, and commands that nothing orders run backwards.
// It ends the process when a rule of the specification is broken.
//
//   STAND_IN_GPUS            a list of card, integrated and tiled; one card by default
//   STAND_IN_NAME            of all GPUs, which a program for several needs; else each has its own
//   STAND_IN_MINOR_VERSION   of the API; 3 by default
//   STAND_IN_DG2             cards are of that family, and not of mtl
//   STAND_IN_FAULTY_BUILTIN  XMX for floats or a local block read of 8 words, by name
//   STAND_IN_FAULT           of that built-in: missing, or else wrong
//   STAND_IN_DOT_FLAGS       1 for DP4A plus 2 for DPAS; by default the query is unknown
//   STAND_IN_REGISTERS       a list of register file sizes; by default the query is unknown
//   STAND_IN_LOST_AFTER      the number of launches after which the devices are lost
//   STAND_IN_USABLE_MIB      of a card's memory; by default the query is unknown
//   STAND_IN_BACKED_MIB      launches fail while more device memory than this is allocated
//   STAND_IN_PEERS           which GPUs reach each other: all, by default, or "tiles" of one card.
//                            With "faulty" all do, and a byte of each copy between them is lost
//   STAND_IN_IPC             "put" has the driver close descriptors; "fetch" too, and it takes
//                            them from the exporter
//
// ZE_AFFINITY_MASK and ZE_FLAT_DEVICE_HIERARCHY work as with a driver.
#pragma once

#include <level_zero/ze_api.h>

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "runtime/driver/driver.h"

// How often something has happened, for tests.
extern "C" ZE_APIEXPORT int64_t stand_in_count(const char* what);

struct _ze_device_handle_t {
  std::string kind;
  int card = 0;
  int tile = -1;
  std::vector<ze_device_handle_t> tiles;
};

struct _ze_context_handle_t {
  std::shared_ptr<jaxe::driver::Device> cpu;
  ze_device_handle_t device = nullptr;  // the one that it has been used with

  void use_with(ze_device_handle_t user);
  // Of the allocation that holds the bytes, which must be the host's or on this context's device.
  uint64_t serial_of(const void* pointer, int64_t size) const;
};

struct _ze_module_handle_t {
  std::shared_ptr<const jaxe::driver::Module> module;
  bool is_wide = false;  // was built for allocations above 4 GiB
  int kernel_count = 0;
};

struct _ze_kernel_handle_t {
  ze_module_handle_t module = nullptr;
  std::shared_ptr<const jaxe::driver::Kernel> kernel;
  std::vector<void*> arguments;
  uint32_t group_size = 0;
};

namespace stand_in {

constexpr uint32_t kCopyEngine = 0;  // first, to catch whoever assumes the order

struct Allocated {
  ze_context_handle_t context = nullptr;
  ze_device_handle_t device = nullptr;  // null for host memory
  uint64_t serial = 0;
  int descriptor = -1;               // that the driver is to close
  ze_device_handle_t home = device;  // where the memory is, also if `device` has only mapped it
};

struct State {
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
  std::map<void*, Allocated> allocations;  // by base
};

State& state();
// Every function that touches shared state holds one.
inline std::unique_lock<std::mutex> lock() { return std::unique_lock(state().mutex); }

std::string variable(const char* name, const char* otherwise = "");
int minor_version();
bool is_lost();
bool can_back_memory();
bool can_reach(ze_device_handle_t device, ze_device_handle_t peer);
// The GPU that `pointer` is on, or null for host memory.
ze_device_handle_t home_of(ze_context_handle_t context, const void* pointer);
void require(bool condition, const char* rule);

template <typename Structure>
void require_type(const Structure* structure, ze_structure_type_t type) {
  require(structure->stype == type, "a structure must carry its type");
}

}  // namespace stand_in
