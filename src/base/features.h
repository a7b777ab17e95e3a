// What a device may have beyond plain OpenCL C with sub-groups. A target offers some of these, a
// kernel uses some, and each is checked on the device before its first use.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace jaxe {

enum class Feature : uint8_t {
  kLargeRegisters,  // 256 for a sub-group, at the price of half of the threads
  kLocalBlockIo,
  kSplitBarrier,
  kIntegerDot,
  kXmx,  // at the narrowest sub-group size
  kXmxTf32,
  kBlock2d,
  kEmulatedFp64,  // by the compiler, on a GPU that has none
  // A CPU's, each for vectors of so many bits.
  kBf16Dot512,
  kByteDot512,
  kByteDot256,
  kPairDot512,
  kPairDot256,
};

struct FeatureInfo {
  Feature feature;
  std::string_view name;
  std::string_view extension;  // of OpenCL; empty if there is none
};

// In the order of the enum.
constexpr FeatureInfo kFeatures[] = {
    {Feature::kLargeRegisters, "256 registers", ""},
    {Feature::kLocalBlockIo, "local block reads", "cl_intel_subgroup_local_block_io"},
    {Feature::kSplitBarrier, "split barriers", "cl_intel_split_work_group_barrier"},
    {Feature::kIntegerDot, "integer dot products", "cl_khr_integer_dot_product"},
    {Feature::kXmx, "XMX", "cl_intel_subgroup_matrix_multiply_accumulate"},
    {Feature::kXmxTf32, "XMX for tf32", "cl_intel_subgroup_matrix_multiply_accumulate_tf32"},
    {Feature::kBlock2d, "2D block reads", "cl_intel_subgroup_2d_block_io"},
    {Feature::kEmulatedFp64, "emulated float64", ""},
    {Feature::kBf16Dot512, "AVX-512 BF16", ""},
    {Feature::kByteDot512, "AVX-512 VNNI", ""},
    {Feature::kByteDot256, "AVX-VNNI", ""},
    {Feature::kPairDot512, "AVX-512 integer multiply-adds", ""},
    {Feature::kPairDot256, "AVX2 integer multiply-adds", ""},
};

struct Features {
  uint32_t bits = 0;

  static constexpr Features of(std::initializer_list<Feature> features) {
    Features set;
    for (const Feature feature : features) set.add(feature);
    return set;
  }

  constexpr bool has(Feature feature) const { return (bits >> static_cast<int>(feature) & 1) != 0; }
  constexpr bool has(Features all) const { return (all.bits & ~bits) == 0; }
  constexpr void add(Feature feature) { bits |= 1U << static_cast<int>(feature); }
  constexpr Features operator|(Features other) const { return {bits | other.bits}; }
  constexpr Features without(Features other) const { return {bits & ~other.bits}; }
  bool operator==(const Features&) const = default;
};

}  // namespace jaxe
