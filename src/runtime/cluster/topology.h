// The processes of a job and their devices. Every process computes the same one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cluster/store.h"
#include "runtime/core/device.h"

namespace jaxe::cluster {

// A device as its own process describes it.
struct Hardware {
  int id = 0;
  bool is_cpu = false;
  uint64_t node_id = 0;
  std::string kind;
  std::string vendor;
  std::string architecture;
  int core_count = 0;

  static Hardware of(const runtime::Device& device);
};

struct Process {
  std::string host;
  std::optional<int> partition;  // the user's choice; without it each host is one
  bool chose_devices = false;
  std::vector<Hardware> devices;
};

// A device as all processes know it.
struct Member {
  int id = 0;
  int process = 0;
  int position = 0;  // among the devices of its process
  int partition = 0;
  int process_index_in_partition = 0;
  Hardware hardware;
};

struct Topology {
  // Processes of one host that all see the same GPUs, and chose none, divide them among themselves.
  explicit Topology(std::vector<Process> all);
  static Topology gather(const Store& store, const Process& own);

  bool share_a_host(int process, int other) const {
    return processes[process].host == processes[other].host;
  }

  std::vector<Process> processes;
  // By process. In a job of several an id is a position here, and otherwise the hardware's id.
  std::vector<Member> members;
};

// The same for the processes of one running system, and for no others.
std::string this_host();

}  // namespace jaxe::cluster
