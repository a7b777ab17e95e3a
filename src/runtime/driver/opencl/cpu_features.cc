#include "runtime/driver/opencl/cpu_features.h"

#include <cpuid.h>

#include <array>
#include <bit>

#include "base/mma.h"
#include "base/text.h"
#include "runtime/driver/build_process.h"

namespace jaxe::driver::opencl {
namespace {

using Words = std::array<uint32_t, 16>;

// Whole numbers of either sign, if the type has one, that every type holds exactly.
int element(DType dtype, size_t position, int step) {
  return static_cast<int>((position * step + 1) % 251) - (is_unsigned(dtype) ? 0 : 125);
}

uint32_t bits_of(DType dtype, int value) {
  const int spare = 32 - bit_width(dtype);
  return is_float(dtype) ? std::bit_cast<uint32_t>(static_cast<float>(value)) >> spare
                         : static_cast<uint32_t>(value) << spare >> spare;
}

bool computes_correctly(Device& device, const Mma& mma) {
  alignas(sizeof(Words)) Words sums{}, a{}, b{};
  Words expected{};
  for (int lane = 0; lane < mma.n; ++lane) {
    int sum = lane;
    sums[lane] = bits_of(mma.accumulator, sum);
    for (int i = 0; i < mma.k; ++i) {
      const int x = element(mma.a, lane * mma.k + i, 37);
      const int y = element(mma.b, lane * mma.k + i, 101);
      a[lane] |= bits_of(mma.a, x) << i * bit_width(mma.a);
      b[lane] |= bits_of(mma.b, y) << i * bit_width(mma.b);
      sum += x * y;
    }
    expected[lane] = bits_of(mma.accumulator, sum);
  }
  const std::string text =
      concat(define_builtins(mma.features), "kernel void self_test(global ",
             is_float(mma.accumulator) ? "float" : "int", mma.n, "* s, global uint", mma.n,
             "* a, global uint", mma.n, "* b) { *s = ", mma.builtin, "(*s, *a, *b); }\n");
  const KernelSource source{"self_test", text, true};
  const std::shared_ptr<const Kernel> kernel = device.builder().build({&source, 1})->kernel(source);
  void* const arguments[] = {sums.data(), a.data(), b.data()};
  const std::unique_ptr<Queue> queue = device.create_queue();
  queue->launch(*kernel, arguments, 1, 1);
  queue->finish();
  return sums == expected;
}

}  // namespace

Features cpu_features(int vector_bytes) {
  unsigned more = 0, b = 0, c = 0, d = 0;
  __get_cpuid_count(7, 1, &more, &b, &c, &d);
  unsigned a = 0;
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  Features features;
  const auto offer = [&](Feature feature, int bytes, bool is_present) {
    if (is_present && bytes == vector_bytes) features.add(feature);
  };
  // On Intel's cores it is reported to be no faster than the multiply-adds that it would replace.
  offer(Feature::kBf16Dot512, 64, (more & bit_AVX512BF16) && __builtin_cpu_is("amd"));
  offer(Feature::kByteDot512, 64, c & bit_AVX512VNNI);
  offer(Feature::kByteDot256, 32, more & bit_AVXVNNI);
  offer(Feature::kPairDot512, 64, b & bit_AVX512BW);
  offer(Feature::kPairDot256, 32, b & bit_AVX2);
  return features;
}

ChildTest feature_test(Feature feature) {
  return {concat("--test-feature-", static_cast<int>(feature)), "its instructions"};
}

void test_feature(Device& device, Feature feature) {
  Target target = device.info().target;
  target.features = Features::of({feature});
  load_compiler(device.builder());
  answer_parent(feature_test(feature), device,
                [&] { return computes_correctly(device, mma_table(target).at(0)); });
}

}  // namespace jaxe::driver::opencl
