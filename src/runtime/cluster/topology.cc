#include "runtime/cluster/topology.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <map>

#include "base/archive.h"

namespace jaxe::cluster {
namespace {

void divide_gpus(std::vector<Process>& processes) {
  std::map<std::pair<std::string, std::vector<uint64_t>>, std::vector<Process*>> rivals;
  for (Process& process : processes) {
    if (process.chose_devices || process.devices.empty() || process.devices[0].is_cpu) continue;
    std::vector<uint64_t> gpus;
    for (const Hardware& device : process.devices) gpus.push_back(device.node_id);
    rivals[{process.host, gpus}].push_back(&process);
  }
  for (const auto& [place, group] : rivals) {
    const int64_t gpus = std::ssize(place.second);
    // Meshes need as many devices from each process, so a remainder goes unused.
    const int64_t share = std::max<int64_t>(1, gpus / std::ssize(group));
    for (int64_t turn = 0; turn < std::ssize(group); ++turn) {
      std::vector<Hardware>& devices = group[turn]->devices;
      const auto first = devices.begin() + turn * share % gpus;
      devices = std::vector(first, first + share);
    }
  }
}

}  // namespace

Hardware Hardware::of(const runtime::Device& device) {
  const driver::DeviceInfo& info = device.info();
  return {device.id(),
          info.is_cpu,
          info.node_id,
          info.name,
          info.vendor,
          info.target.name,
          info.target.compute_units};
}

Topology::Topology(std::vector<Process> all) : processes(std::move(all)) {
  divide_gpus(processes);
  std::map<std::string, int> host_numbers;
  std::map<int, int> partition_sizes;
  for (int index = 0; index < std::ssize(processes); ++index) {
    const Process& process = processes[index];
    const int host = host_numbers.try_emplace(process.host, host_numbers.size()).first->second;
    const int partition = process.partition.value_or(host);
    const int index_in_partition = partition_sizes[partition]++;
    for (int position = 0; position < std::ssize(process.devices); ++position) {
      const Hardware& device = process.devices[position];
      const int id = processes.size() == 1 ? device.id : static_cast<int>(members.size());
      members.push_back({id, index, position, partition, index_in_partition, device});
    }
  }
}

Topology Topology::gather(const Store& store, const Process& own) {
  if (store.process_count == 1) return Topology({own});
  archive::Writer writer;
  writer(own);
  std::vector<Process> all;
  for (const std::string& sealed : store.gather("devices", writer.seal())) {
    const std::string what = concat("the list of the devices of process ", all.size());
    archive::Reader(sealed, what)(all.emplace_back());
  }
  return Topology(std::move(all));
}

std::string this_host() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return concat(name, " ", boot);
}

}  // namespace jaxe::cluster
