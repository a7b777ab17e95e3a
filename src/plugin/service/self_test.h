// A GPU's matrix units are not trusted until they have given the plain kernel's results.
#pragma once

#include "program/program.h"
#include "runtime/core/device.h"

namespace jaxe::pjrt {

// The first program that uses a device's matrix units runs the check, which logs a failure.
bool needs_faulty_xmx(const program::Program& program, runtime::Device& device);
// Whether that check has run and failed.
bool xmx_failed(runtime::Device& device);

}  // namespace jaxe::pjrt
