// Makes a device whose memory the host can touch behave like one whose memory it cannot.
//
// Device addresses get a tag in their top bits, which differs from device to device. The processor
// faults on such an address, and queues refuse memory that is not their own device's. They also
// refuse the launches that the target would.
#pragma once

#include <memory>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

std::shared_ptr<Device> emulate_device_memory(std::shared_ptr<Device> device, Target target);

}  // namespace jaxe::driver
