// What jaxe reads in a CompileOptionsProto: the devices of a program, and how to partition it.
#pragma once

#include <string>
#include <string_view>

#include "base/shape.h"

namespace jaxe::pjrt {

struct Placement {
  explicit Placement(std::string_view compile_options);

  std::string as_device_assignment() const;

  int64_t replicas = 1;
  int64_t partitions = 1;
  Dims device_ids;  // by `replica * partitions + partition`; empty if the options name none
  // Options with only the fields that decide what the partitioner makes, if there is more than one
  // partition, and the user's `compiler_options`.
  std::string front_end_options;
};

}  // namespace jaxe::pjrt
