// What a device can do at best, measured with kernels that do nothing else.
#pragma once

#include "runtime/core/device.h"

namespace jaxe::runtime {

// Float32 operations a second, a fused multiply-add being two.
double measure_peak_flops(Device& device);

// Bytes a second, going over about `bytes` of memory again and again, so from whichever cache holds
// that much. It is the better of reading and copying.
double measure_bandwidth(Device& device, int64_t bytes);

}  // namespace jaxe::runtime
