// Which GPUs copy straight out of each other's memory.
//
// Some systems report such a path and then corrupt what takes it, so each has a trial first.
#pragma once

#include <string_view>

#include "runtime/core/device.h"

namespace jaxe::runtime {

constexpr int64_t kTrialBytes = int64_t{1} << 20;

// Fills kTrialBytes of the memory of the queue's device, and waits for that.
void write_trial(driver::Queue& queue, char* destination);
// Whether `reader` gets that pattern by a direct copy from `source`, which is in the memory of
// `owner` or mapped by it. Warns if not. Raises an error if it cannot tell for lack of memory.
bool passes_trial(driver::Device& reader, driver::Queue& queue, driver::Device& owner,
                  const char* source, std::string_view owner_name);

// For two devices of this process, and an address in the second's arrays. The first call for a pair
// may run the trial, so it is for tasks.
bool reads_directly(Device& reader, Device& owner, const char* source);

}  // namespace jaxe::runtime
