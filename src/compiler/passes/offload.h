// Values that the program moves to the host's memory and back, to make room on the device.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::passes {

// Custom calls that copy one array. What the first writes lives in pinned host memory.
constexpr std::string_view kToHostTarget = "jaxe.to_host";
constexpr std::string_view kToDeviceTarget = "jaxe.to_device";

// Turns the annotations of placement into those calls, unless nothing is ever on the host.
void make_offloads_explicit(hlo::Module& module, bool has_host_parameters);

inline bool is_move_to_host(const hlo::Instruction& instruction) {
  return instruction.attributes.custom_call.target == kToHostTarget;
}

inline bool is_move(const hlo::Instruction& instruction) {
  return is_move_to_host(instruction) ||
         instruction.attributes.custom_call.target == kToDeviceTarget;
}

}  // namespace jaxe::passes
