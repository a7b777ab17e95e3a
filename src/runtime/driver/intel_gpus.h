// The names of Intel's GPU families, by PCI device id. What a GPU can do is asked of its driver.
#pragma once

#include <cstdint>

namespace jaxe::driver {

constexpr uint32_t kIntelVendorId = 0x8086;

// The name that JAXE_TARGET has for the family, or "gpu" for one that we do not know.
inline const char* intel_family(uint32_t pci_id) {
  constexpr struct {
    uint32_t prefix;  // the whole id, or its high byte
    const char* name;
  } kFamilies[] = {{0x9a, "tgllp"},
                   {0x46, "tgllp"},
                   {0xa7, "tgllp"},
                   {0x4c, "tgllp"},
                   {0x49, "tgllp"},
                   {0x56, "dg2"},
                   {0x4f, "dg2"},
                   // The other Arrow Lakes have Meteor Lake's GPU.
                   {0x7d51, "arl"},
                   {0x7dd1, "arl"},
                   {0x7d, "mtl"},
                   {0x64, "lnl"},
                   {0xb0, "ptl"},
                   {0xfd, "ptl"},
                   {0xe2, "bmg"},
                   {0x0b, "pvc"}};
  for (const auto& family : kFamilies) {
    if (family.prefix == pci_id || family.prefix == pci_id >> 8) return family.name;
  }
  return "gpu";
}

}  // namespace jaxe::driver
