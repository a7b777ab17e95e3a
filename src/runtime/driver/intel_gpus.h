// What Intel's drivers do not say about a GPU, by its PCI device id.
#pragma once

#include <cstdint>

namespace jaxe::driver {

constexpr uint32_t kIntelVendorId = 0x8086;

// The name that JAXE_TARGET has for the family, or "gpu" for one that we do not know.
inline const char* intel_family(uint32_t pci_id) {
  constexpr struct {
    uint32_t high_byte;
    const char* name;
  } kFamilies[] = {{0x9a, "tgllp"}, {0x46, "tgllp"}, {0xa7, "tgllp"}, {0x56, "dg2"},
                   {0x4f, "dg2"},   {0x7d, "mtl"},   {0xe2, "bmg"},   {0x0b, "pvc"}};
  for (const auto& family : kFamilies) {
    if (family.high_byte == pci_id >> 8) return family.name;
  }
  return "gpu";
}

}  // namespace jaxe::driver
