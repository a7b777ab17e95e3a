#include "runtime/cluster/topology.h"

#include <gtest/gtest.h>

namespace jaxe::cluster {
namespace {

Process with_gpus(const std::string& host, int count) {
  Process process{host};
  for (int id = 0; id < count; ++id) process.devices.push_back({id, false, 100U + id});
  return process;
}

// Each as process:hardware id.
std::string devices_of(const Topology& topology) {
  std::vector<std::string> names;
  for (const Member& member : topology.members) {
    EXPECT_EQ(member.id, std::ssize(names));
    names.push_back(concat(member.process, ":", member.hardware.id));
  }
  return join(names, " ");
}

TEST(Topology, DividesTheGpusOfAHostAmongItsProcesses) {
  const Process a = with_gpus("a", 4);
  const Process b = with_gpus("b", 4);
  EXPECT_EQ(devices_of(Topology({a, b, a, b})), "0:0 0:1 1:0 1:1 2:2 2:3 3:2 3:3");
  EXPECT_EQ(devices_of(Topology({a, a, a})), "0:0 1:1 2:2");
  const Process few = with_gpus("a", 2);
  EXPECT_EQ(devices_of(Topology({few, few, few})), "0:0 1:1 2:0");
}

TEST(Topology, LeavesChosenDevicesAndCpuDevicesAlone) {
  Process chosen = with_gpus("a", 2);
  chosen.chose_devices = true;
  EXPECT_EQ(devices_of(Topology({chosen, chosen})), "0:0 0:1 1:0 1:1");
  const Process cpu{.host = "a", .devices = {{0, true}, {1, true}}};
  EXPECT_EQ(devices_of(Topology({cpu, cpu})), "0:0 0:1 1:0 1:1");
}

TEST(Topology, MakesAPartitionOfEachHostUnlessTheUserHasChosen) {
  const auto places = [](const Topology& topology) {
    std::string text;
    for (const Member& member : topology.members) {
      text += concat(member.partition, ".", member.process_index_in_partition, " ");
    }
    return text;
  };
  std::vector processes = {with_gpus("z", 1), with_gpus("a", 1), with_gpus("z", 1)};
  EXPECT_EQ(places(Topology(processes)), "0.0 1.0 0.1 ");
  for (Process& process : processes) process.partition = 7;
  EXPECT_EQ(places(Topology(processes)), "7.0 7.1 7.2 ");
}

}  // namespace
}  // namespace jaxe::cluster
