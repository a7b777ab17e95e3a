// Finding the drivers, and choosing among their devices.
//
// The devices of a process all come from the first driver that has one which the settings accept:
// Level Zero, then OpenCL for GPUs, then the CPU runtime. So a GPU that two drivers offer appears
// once, and a mesh never mixes a GPU with the CPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/settings.h"
#include "runtime/driver/driver.h"
#include "runtime/driver/selector.h"

namespace jaxe::driver {

struct Offer {
  Selector::Place place;
  std::shared_ptr<Device> device;
  std::string remark;  // for a person to read
};

// One driver's devices, or why it has none.
struct Finding {
  std::string driver;
  std::vector<Offer> offers;
  std::string problem;
};

// Whether the devices will be GPUs. Raises an error that says what was tried and what to do, unless
// there is a device. It opens none, and loads no GPU driver on a machine without a GPU.
bool require_device(const Settings& settings);

// While a device lives, the same settings give the same object.
std::vector<std::shared_ptr<Device>> open_devices(const Settings& settings);

// Asks every driver, for a person to read.
std::vector<Finding> survey(const Settings& settings);

}  // namespace jaxe::driver
