// Discovery, and what only the Level Zero driver does, on the stand-in. Run each test in a process
// of its own, as ctest does.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "../runtime/driver/bench.h"
#include "runtime/driver/discovery.h"
#include "runtime/driver/intel_gpus.h"
#include "runtime/driver/nominal_peaks.h"
#include "stand_in/stand_in.h"

namespace jaxe::driver {
namespace {

void set(const char* name, const char* value) { setenv(name, value, 1); }

std::string chosen_by(const std::string& selector) {
  std::vector<std::string> names;
  for (const auto& device : open_devices({.device_selector = selector})) {
    names.push_back(device->info().is_cpu ? "cpu" : device->info().name);
  }
  return join(names, ", ");
}

std::shared_ptr<Device> gpu() { return open_devices({.device_selector = "level_zero:*"}).front(); }

TEST(Discovery, TakesCardsBeforeTheIntegratedGpu) {
  set("STAND_IN_GPUS", "integrated,card,card");
  EXPECT_EQ(chosen_by("*:*"), "card 1, card 2");
  EXPECT_EQ(chosen_by(" Level_Zero:GPU "), "card 1, card 2");
  EXPECT_EQ(chosen_by("level_zero:0"), "integrated 0");
  EXPECT_EQ(chosen_by("level_zero:0,2"), "card 2, integrated 0");
  EXPECT_EQ(chosen_by("!level_zero:1"), "card 2");
  EXPECT_EQ(chosen_by("level_zero:*;!level_zero:1,2"), "integrated 0");
  EXPECT_EQ(stand_in_count("contexts"), 0);
}

TEST(Discovery, TakesTheCpuOnlyWithoutAGpu) {
  EXPECT_TRUE(require_device({.device_selector = "*:cpu,gpu"}));
  EXPECT_FALSE(require_device({.device_selector = "opencl:cpu"}));
  EXPECT_FALSE(require_device({.device_selector = "!*:gpu"}));
  EXPECT_FALSE(require_device({.device_selector = "*:*", .target = "pvc"}));
}

TEST(Discovery, SaysWhyThereIsNoDevice) {
  set("STAND_IN_GPUS", "");
  expect_error("Level Zero finds no GPU", [] { chosen_by("level_zero:gpu"); });
  expect_error("ONEAPI_DEVICE_SELECTOR=cuda:*", [] { chosen_by("cuda:*"); });
  expect_error("no-such.so", [] { open_devices({.opencl_driver = "no-such.so"}); });
  for (const char* bad :
       {"gpu", "level0:gpu", "level_zero:", "*:1.x", "*:0.0.0", "*:99999999999"}) {
    expect_error("is not valid", [&] { chosen_by(bad); });
  }
}

TEST(Discovery, ListsTilesAsDevicesInAFlatHierarchy) {
  set("STAND_IN_GPUS", "tiled,tiled");
  EXPECT_EQ(chosen_by("*:gpu"), "tiled 0.0, tiled 0.1, tiled 1.0, tiled 1.1");
  EXPECT_EQ(chosen_by("level_zero:*.*"), chosen_by("*:gpu"));
  EXPECT_EQ(chosen_by("level_zero:2"), "tiled 1.0");
}

TEST(Discovery, ListsCardsInACompositeHierarchy) {
  set("STAND_IN_GPUS", "tiled,tiled");
  set("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
  EXPECT_EQ(chosen_by("*:gpu"), "tiled 0, tiled 1");
  EXPECT_EQ(chosen_by("level_zero:*.*;!level_zero:0"), "tiled 1.0, tiled 1.1");
  EXPECT_EQ(chosen_by("level_zero:0.1,1"), "tiled 0.1, tiled 1");
  Bench card(gpu());
  expect_error("striped", [&] { card.device->export_memory(card.allocate(1)); });
}

constexpr const char* kExtensionsOfMtl =
    "cl_intel_subgroup_local_block_io cl_khr_fp64 cl_intel_split_work_group_barrier "
    "cl_khr_integer_dot_product";
constexpr const char* kDotProductExtensions =
    "cl_khr_integer_dot_product cl_intel_subgroup_matrix_multiply_accumulate_tf32 "
    "cl_intel_subgroup_matrix_multiply_accumulate";

std::string feature_names() {
  std::vector<std::string_view> names;
  for (const FeatureInfo& each : kFeatures) {
    if (gpu()->info().target.features.has(each.feature)) names.push_back(each.name);
  }
  return join(names, ", ");
}

TEST(Features, LackXmxOnAnIntegratedGpuWhereNothingAnswers) {
  set("STAND_IN_GPUS", "integrated");
  EXPECT_EQ(feature_names(), "256 registers, local block reads");
}

TEST(Features, IncludeXmxOnACardWhereNothingAnswers) {
  set("STAND_IN_DG2", "1");
  EXPECT_EQ(feature_names(), "256 registers, local block reads, XMX");
}

TEST(Features, FollowTheDriverAgainstTheFamily) {
  set("STAND_IN_DOT_FLAGS", "3");
  set("STAND_IN_REGISTERS", "128");
  EXPECT_EQ(feature_names(), "local block reads, XMX");
}

TEST(Features, AreThoseThatDriverAndCompilerAgreeOn) {
  set("STAND_IN_DOT_FLAGS", "3");
  set("STAND_IN_REGISTERS", "128,256,512");
  set("STAND_IN_EXTENSIONS", kDotProductExtensions);
  EXPECT_EQ(feature_names(), "256 registers, integer dot products, XMX, XMX for tf32");
  EXPECT_EQ(stand_in_count("builds"), 0);
}

TEST(Features, LeaveOutWhatTheHardwareLacks) {
  set("STAND_IN_DG2", "1");
  set("STAND_IN_DOT_FLAGS", "0");
  set("STAND_IN_EXTENSIONS", kDotProductExtensions);
  EXPECT_EQ(feature_names(), "256 registers, emulated float64");
}

TEST(Features, LeaveOutWhatTheCompilerLacks) {
  set("STAND_IN_DG2", "1");
  set("STAND_IN_DOT_FLAGS", "3");
  set("STAND_IN_EXTENSIONS", "cl_intel_subgroup_matrix_multiply_accumulate_other");
  EXPECT_EQ(feature_names(), "256 registers, emulated float64");
}

TEST(LevelZero, DescribesAGpuFromTheDriversAnswers) {
  set("STAND_IN_EXTENSIONS", kExtensionsOfMtl);
  Target expected = emulated_gpu("mtl");
  EXPECT_EQ(gpu()->info().target, expected);
  EXPECT_EQ(gpu()->info().memory_bytes, int64_t{6} << 30);
  EXPECT_EQ(gpu()->info().driver_version, "1.3.7");
}

TEST(LevelZero, NamesFamiliesAndTheirPeaks) {
  const std::pair<uint32_t, std::string> names[] = {
      {0x7d55, "mtl"}, {0x7d67, "mtl"}, {0x7d51, "arl"}, {0x64a0, "lnl"},
      {0xb080, "ptl"}, {0x0bd4, "pvc"}, {0x1234, "gpu"}};
  for (const auto& [id, name] : names) EXPECT_EQ(intel_family(id), name);
  set("STAND_IN_DG2", "1");
  const std::vector<NominalPeak> peaks = nominal_peaks(gpu()->info());
  // 128 engines of 8 lanes at 2 GHz.
  EXPECT_EQ(peaks.at(0).ops_per_second, 4'096'000'000'000);
  EXPECT_STREQ(peaks.at(1).name, "peak_ops_bf16");
  EXPECT_EQ(peaks.at(1).ops_per_second, 32'768'000'000'000);
}

TEST(LevelZero, PutsBackTheHandlerThatOclocReplaces) {
  gpu();  // asks ocloc for its extensions
  EXPECT_EQ(std::signal(SIGSEGV, SIG_DFL), SIG_DFL);
}

TEST(LevelZero, GivesAnExtensionTheDriversOwnHandle) {
  Numbers numbers = counting(2000);
  gpu()->pin(numbers.data(), 8000);
  EXPECT_EQ(stand_in_count("pins"), 1);
}

TEST(LevelZero, ClosesAnExportsDescriptorOnceWhoeverOwnsIt) {
  for (const char* mode : {"", "put"}) {
    set("STAND_IN_IPC", mode);
    void* base = gpu()->allocate(64, MemoryKind::kDevice);
    const int descriptor = gpu()->export_memory(base).descriptor;
    gpu()->release(base);
    EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
  }
}

TEST(LevelZero, AnIntegratedGpuHasOnlyTheFreeRam) {
  set("STAND_IN_GPUS", "integrated");
  const int64_t ram = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  EXPECT_GT(gpu()->free_bytes().value(), 0);
  EXPECT_LT(gpu()->free_bytes().value(), ram - ram / 32);
  EXPECT_EQ(gpu()->allocate(ram - ram / 32, MemoryKind::kShared), nullptr);
}

TEST(LevelZero, StagesLargeCopiesOnTheCopyEngineWithPooledEvents) {
  Bench bench(gpu());
  bench.upload(counting(100));
  EXPECT_EQ(stand_in_count("engine copies"), 0);
  const int64_t events = stand_in_count("events");
  const Numbers numbers = counting(3'000'000);
  EXPECT_EQ(bench.download(bench.upload(numbers), numbers.size()), numbers);
  EXPECT_GT(stand_in_count("engine copies"), 2);
  EXPECT_EQ(stand_in_count("events"), events);
}

TEST(LevelZero, RecordsARunOnceUntilMemoryIsReleased) {
  Bench bench(gpu());
  const auto step = bench.build(kStep);
  uint32_t* x = bench.upload({1, 0});
  const auto run = [&](uint64_t key) {
    bench.queue->run_fixed({key}, [&] { bench.launch(*step, {x, x + 1}, 1); });
  };
  for (int turn = 0; turn < 4; ++turn) run(0);
  EXPECT_EQ(stand_in_count("recordings"), 1);
  EXPECT_EQ(stand_in_count("replays"), 3);
  bench.device->release(bench.device->allocate(64, MemoryKind::kDevice));
  run(0);
  EXPECT_EQ(stand_in_count("recordings"), 2);
  EXPECT_EQ(bench.download(x, 1), Numbers{243});
  // Enough to push recordings out while they run.
  for (uint64_t turn = 0; turn < 400; ++turn) run(1 + turn / 2);
  bench.queue->finish();
}

TEST(LevelZero, ReachesTheEndOfAnAllocationAbove4GiB) {
  Bench bench(gpu());
  KernelSource source = kStep;
  source.large_allocations = true;
  const auto step = bench.build(source);
  constexpr size_t kCount = size_t{5} << 28;
  uint32_t* last = bench.allocate(kCount) + kCount - 1;
  bench.launch(*step, {last, bench.upload({9})}, 1);
  EXPECT_EQ(bench.download(last, 1), Numbers{9});
}

TEST(LevelZero, ReportsALostDevice) {
  set("STAND_IN_LOST_AFTER", "0");
  Bench bench(gpu());
  const auto step = bench.build(kStep);
  uint32_t* x = bench.upload({1});
  bench.launch(*step, {x, x}, 1);
  expect_error("the GPU was lost", [&] { bench.queue->finish(); });
  expect_error("the GPU was lost", [&] { bench.download(x, 1); });
}

TEST(LevelZero, RefusesAForkedChildAndFreesNothingThere) {
  auto bench = std::make_unique<Bench>(gpu());
  uint32_t* x = bench->upload({1});
  if (fork() == 0) {
    expect_error("fork()", [&] { bench->download(x, 1); });
    expect_error("fork()", [&] { bench->allocate(1); });
    bench.reset();
    _exit(HasFailure());
  }
  int status = -1;
  wait(&status);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(bench->download(x, 1), Numbers{1});
}

}  // namespace
}  // namespace jaxe::driver
