// Intel GPUs through Level Zero.
#pragma once

#include <memory>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver::level_zero {

// The driver applies ZE_AFFINITY_MASK, and ZE_FLAT_DEVICE_HIERARCHY decides whether it lists a card
// that has tiles, or each of the tiles as a GPU.
struct Gpu {
  std::shared_ptr<Device> whole;
  std::vector<std::shared_ptr<Device>> tiles;
};

// The GPUs of all drivers, or an error that says why none can be used.
std::vector<Gpu> find_gpus();

}  // namespace jaxe::driver::level_zero
