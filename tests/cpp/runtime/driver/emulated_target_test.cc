// The CPU device under JAXE_TARGET refuses what the GPU would.

#include "bench.h"
#include "runtime/driver/discovery.h"

namespace jaxe::driver {
namespace {

TEST(EmulatedTarget, KeepsEachDeviceToItsOwnMemory) {
  const auto devices = open_devices({.cpu_devices = 2, .target = "dg2"});
  Bench first(devices[0]);
  Bench second(devices[1]);
  uint32_t* x = first.upload({1});
  uint32_t on_stack = 0;
  const auto step = first.build(kStep);
  expect_error("another device's memory", [&] { second.download(x, 1); });
  expect_error("cannot reach", [&] { first.launch(*step, {x, &on_stack}, 1); });
  EXPECT_FALSE(second.device->find_allocation(x));
}

TEST(EmulatedTarget, RefusesMoreLocalMemoryThanTheGpuHas) {
  Bench bench(open_devices({.target = "generic"}).front());
  const auto kernel = bench.build({"hoard", R"(
    kernel void hoard(global uint* x) {
      local uint tile[10000];
      tile[x[0]] = 1;
      barrier(CLK_LOCAL_MEM_FENCE);
      x[0] = tile[x[1]];
    })"});
  expect_error("bytes of local memory", [&] { bench.launch(*kernel, {bench.upload({0, 0})}, 1); });
}

}  // namespace
}  // namespace jaxe::driver
