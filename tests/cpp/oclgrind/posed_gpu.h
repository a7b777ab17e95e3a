// The GPU that Oclgrind poses as: STAND_IN_TARGET, which is a name for JAXE_TARGET, with
// STAND_IN_CORES cores if that is set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/target.h"

namespace stand_in {

const jaxe::Target& posed_gpu();

// The bytes of its answer to clGetDeviceInfo, or none where Oclgrind's own will do.
std::optional<std::string> posed_answer(uint32_t query);

}  // namespace stand_in
