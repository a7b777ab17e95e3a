// Finding the drivers and opening their devices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/settings.h"
#include "driver/driver.h"

namespace jaxe::driver {

// Adds an installation prefix, such as a Python environment, to those that are searched first.
void add_search_prefix(const std::string& prefix);

// Raises an error that says what was tried and what to do, unless some driver has a device.
void require_device();

std::vector<std::shared_ptr<Device>> open_devices(const Settings& settings);

}  // namespace jaxe::driver
