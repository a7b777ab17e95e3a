// A queue on a Level Zero device.
//
// Work takes one of three lanes: an immediate list of the compute engine, one of the copy engine,
// or a command queue that replays recordings. The host waits for a lane before it uses another,
// which keeps the order with no events between engines.
#pragma once

#include <memory>

#include "runtime/driver/level_zero/context.h"

namespace jaxe::driver::level_zero {

std::unique_ptr<Queue> make_queue(Context& context, const Target& target);

}  // namespace jaxe::driver::level_zero
