// Runs the entrants of one contest on a device, with random arguments.
#pragma once

#include <functional>

#include "plugin/service/tuning/results.h"
#include "runtime/core/device.h"

namespace jaxe::pjrt {

// An entrant wins only with the default's values, and in clearly less time. `on_progress` is given
// the share that is done, and may raise an error to stop it.
TuningResult run_contest(const codegen::Contest& contest, runtime::Device& device,
                         const std::function<void(double)>& on_progress);

}  // namespace jaxe::pjrt
