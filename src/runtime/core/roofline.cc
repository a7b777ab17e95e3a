#include "runtime/core/roofline.h"

#include <algorithm>

#include "runtime/core/profiler.h"

namespace jaxe::runtime {
namespace {

// Enough independent sums to keep every arithmetic unit busy.
constexpr int64_t kChains = 12;
constexpr int64_t kSteps = 8192;
constexpr int64_t kChunkBytes = int64_t{16} << 10;
constexpr int64_t kMinBytesPerLaunch = int64_t{32} << 20;
constexpr int64_t kLargestFootprint = int64_t{256} << 20;
constexpr int kTrials = 5;

constexpr std::string_view kArithmetic = R"(
  Vector sums[CHAINS];
  #pragma unroll
  for (int c = 0; c < CHAINS; ++c) sums[c] = (Vector)(c + get_global_id(0));
  const Vector factor = (Vector)(1.0f - 1e-7f * get_num_groups(0));
  for (int step = 0; step < STEPS; ++step) {
    #pragma unroll
    for (int c = 0; c < CHAINS; ++c) sums[c] = fma(sums[c], factor, factor);
  }
  #pragma unroll
  for (int c = 1; c < CHAINS; ++c) sums[0] += sums[c];
  to[get_global_id(0)] = sums[0];
)";

// Each group goes over its part of the memory several times, so that launching it costs nothing.
constexpr std::string_view kTraffic = R"(
  const long length = sizes[0] / sizeof(Vector), first = get_group_id(0) * length;
  const long stride = get_local_size(0);
  Vector sums[4] = {0};
  for (long pass = 0; pass < sizes[1]; ++pass) {
    for (long i = first + get_local_id(0); i < first + length; i += 4 * stride) {
      #pragma unroll
      for (int c = 0; c < 4; ++c) {
        if (COPIES) to[i + c * stride] = from[i + c * stride] + (Vector)(pass);
        else sums[c] += from[i + c * stride];
      }
    }
  }
  to[first + get_local_id(0)] = sums[0] + sums[1] + sums[2] + sums[3];
)";

// A kernel in the form that suits a device: wide vectors on a CPU, and wide groups on a GPU.
class Probe {
 public:
  explicit Probe(Device& device) : device_(device) {}

  int64_t lanes() const { return is_cpu() ? target().vector_bytes / int64_t{sizeof(float)} : 4; }
  int64_t group_size() const { return is_cpu() ? 1 : 64; }
  int64_t groups_to_fill_device() const { return target().compute_units * (is_cpu() ? 1 : 8); }

  Block zeros(int64_t size) const { return upload(std::string(size, '\0')); }

  Block upload(std::string_view bytes) const {
    Block block = device_.default_memory().pool->allocate(std::ssize(bytes));
    device_.run_and_wait(
        [&](driver::Queue& queue) { queue.copy(block.data(), bytes.data(), std::ssize(bytes)); });
    return block;
  }

  // The shortest of several launches, in seconds.
  double time(std::string_view body, bool copies, const std::vector<void*>& arguments,
              int64_t group_count) const {
    const std::string text =
        concat("typedef float", lanes(), " Vector;\nenum { CHAINS = ", kChains,
               ", STEPS = ", kSteps, ", COPIES = ", copies,
               " };\n__kernel void jaxe_probe(__global Vector* to, __global const Vector* from, "
               "__global const long* sizes) {",
               body, "}\n");
    const driver::KernelSource source{"jaxe_probe", text, is_cpu()};
    const Kernels kernels = device_.kernels().get({&source, 1});
    Clock::duration best = Clock::duration::max();
    device_.run_and_wait([&](driver::Queue& queue) {
      for (int trial = 0; trial < kTrials; ++trial) {
        const Clock::time_point start = Clock::now();
        queue.launch(*kernels.front(), arguments, group_count, group_size());
        queue.finish();
        best = std::min(best, Clock::now() - start);
      }
    });
    return std::chrono::duration<double>(best).count();
  }

 private:
  const Target& target() const { return device_.info().target; }
  bool is_cpu() const { return device_.info().is_cpu; }

  Device& device_;
};

}  // namespace

double measure_peak_flops(Device& device) {
  const Probe probe(device);
  const int64_t groups = 16 * probe.groups_to_fill_device();
  const int64_t sums = groups * probe.group_size() * probe.lanes();
  const Block memory = probe.zeros(sums * int64_t{sizeof(float)});
  const double seconds =
      probe.time(kArithmetic, false, std::vector<void*>(3, memory.data()), groups);
  return 2.0 * static_cast<double>(sums * kChains * kSteps) / seconds;
}

double measure_bandwidth(Device& device, int64_t bytes) {
  const Probe probe(device);
  const MemoryStats memory = device.default_memory().pool->stats();
  const int64_t half = std::min({bytes, kLargestFootprint, (memory.limit - memory.in_use) / 4}) / 2;
  const int64_t groups = probe.groups_to_fill_device();
  const int64_t part = std::max(half / groups / kChunkBytes, int64_t{1}) * kChunkBytes;
  const int64_t moved = 2 * groups * part;
  const int64_t passes = ceil_div(kMinBytesPerLaunch, moved);
  const Block block = probe.zeros(moved);
  const auto rate = [&](bool copies) {
    // Reading goes over both halves of the block, and copying from one to the other.
    const int64_t sizes[] = {copies ? part : 2 * part, passes};
    const Block settings = probe.upload({reinterpret_cast<const char*>(sizes), sizeof sizes});
    char* const to = block.data() + (copies ? moved / 2 : 0);
    return static_cast<double>(moved * passes) /
           probe.time(kTraffic, copies, {to, block.data(), settings.data()}, groups);
  };
  return std::max(rate(false), rate(true));
}

}  // namespace jaxe::runtime
