#include "runtime/cluster/roster.h"

#include <gtest/gtest.h>

namespace jaxe::cluster {
namespace {

Process with_gpus(const std::string& host, int count) {
  Process process{host};
  for (int id = 0; id < count; ++id) process.devices.push_back({id, false, 100U + id});
  return process;
}

// Each as process:hardware id.
std::string devices_of(const Roster& roster) {
  std::vector<std::string> names;
  for (const Member& member : roster.members) {
    EXPECT_EQ(member.id, std::ssize(names));
    names.push_back(concat(member.process, ":", member.hardware.id));
  }
  return join(names, " ");
}

TEST(Roster, DividesTheGpusOfAHostAmongItsProcesses) {
  const Process a = with_gpus("a", 4);
  const Process b = with_gpus("b", 4);
  EXPECT_EQ(devices_of(Roster({a, b, a, b})), "0:0 0:1 1:0 1:1 2:2 2:3 3:2 3:3");
  EXPECT_EQ(devices_of(Roster({a, a, a})), "0:0 1:1 2:2");
  const Process few = with_gpus("a", 2);
  EXPECT_EQ(devices_of(Roster({few, few, few})), "0:0 1:1 2:0");
}

TEST(Roster, LeavesChosenDevicesAndCpuDevicesAlone) {
  Process chosen = with_gpus("a", 2);
  chosen.chose_devices = true;
  EXPECT_EQ(devices_of(Roster({chosen, chosen})), "0:0 0:1 1:0 1:1");
  const Process cpu{.host = "a", .devices = {{0, true}, {1, true}}};
  EXPECT_EQ(devices_of(Roster({cpu, cpu})), "0:0 0:1 1:0 1:1");
}

TEST(Roster, MakesAPartitionOfEachHostUnlessTheUserHasChosen) {
  const auto places = [](const Roster& roster) {
    std::string text;
    for (const Member& member : roster.members) {
      text += concat(member.partition, ".", member.process_index_in_partition, " ");
    }
    return text;
  };
  std::vector processes = {with_gpus("z", 1), with_gpus("a", 1), with_gpus("z", 1)};
  EXPECT_EQ(places(Roster(processes)), "0.0 1.0 0.1 ");
  for (Process& process : processes) process.partition = 7;
  EXPECT_EQ(places(Roster(processes)), "7.0 7.1 7.2 ");
}

}  // namespace
}  // namespace jaxe::cluster
