// Which devices take part in a collective together.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

// The devices of a program. A device's position is `replica * partitions + partition`.
struct DeviceGrid {
  int64_t replicas = 1;
  int64_t partitions = 1;

  int64_t size() const { return replicas * partitions; }
};

// The positions in each group, or for collective-permute those of each source and target. Raises an
// error for groups that do not fit the grid.
std::vector<Dims> device_groups(const Instruction& collective, const DeviceGrid& grid);

// Those of a collective among groups of positions.
Attributes among_devices(std::vector<Dims> groups);

}  // namespace jaxe::hlo
