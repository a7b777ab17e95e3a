#include "compiler/hlo/collectives.h"

#include <algorithm>

#include "base/error.h"
#include "base/wire.h"
#include "compiler/hlo/proto/proto_fields.h"

namespace jaxe::hlo {
namespace {

using Field = field::HloInstructionProto;

// What the numbers in a collective's groups count.
enum class Ids : uint8_t { kReplicas, kPartitions, kWholeReplicas, kPositions };

bool is_set(const Instruction& instruction, int number) {
  return std::ranges::any_of(wire::fields(instruction.attributes.unread), [&](const auto& field) {
    return field.number() == number && field.integer() > 0;
  });
}

Ids ids_of(const Instruction& collective) {
  using enum Opcode;
  if (!is_set(collective, Field::kChannelId)) return Ids::kReplicas;
  if (is_set(collective, Field::kUseGlobalDeviceIds)) return Ids::kPositions;
  const Opcode opcode = collective.opcode;
  return opcode == kAllGather || opcode == kAllReduce || opcode == kReduceScatter
             ? Ids::kWholeReplicas
             : Ids::kPartitions;
}

std::vector<Dims> checked_groups(const Instruction& collective, int64_t id_count) {
  const std::vector<Dims>& groups = collective.attributes.replica_groups;
  const bool are_pairs = collective.opcode == Opcode::kCollectivePermute;
  if (groups.empty() && !are_pairs) return {iota_dims(id_count)};
  std::vector<bool> is_taken(id_count);
  for (const Dims& group : groups) {
    if (group.empty()) invalid("malformed HLO: ", describe(collective), " has an empty group");
    for (size_t member = 0; member < group.size(); ++member) {
      const int64_t id = group[member];
      if (id < 0 || id >= id_count) {
        invalid(describe(collective), " names device ", id, " among ", id_count, " devices");
      }
      if (are_pairs && member == 0) continue;
      if (is_taken[id]) invalid(describe(collective), " names device ", id, " twice");
      is_taken[id] = true;
    }
  }
  return groups;
}

}  // namespace

std::vector<Dims> device_groups(const Instruction& collective, const DeviceGrid& grid) {
  const Ids ids = ids_of(collective);
  if (ids == Ids::kPositions) return checked_groups(collective, grid.size());
  const bool are_partitions = ids == Ids::kPartitions;
  const int64_t copies = are_partitions ? grid.replicas : grid.partitions;
  std::vector<Dims> groups;
  for (const Dims& group : checked_groups(collective, grid.size() / copies)) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      if (copy == 0 || ids != Ids::kWholeReplicas) groups.emplace_back();
      for (const int64_t id : group) {
        groups.back().push_back(are_partitions ? copy * grid.partitions + id
                                               : id * grid.partitions + copy);
      }
    }
  }
  return groups;
}

Attributes among_devices(std::vector<Dims> groups) {
  return {.replica_groups = std::move(groups),
          .unread = wire::Writer()
                        .integer(Field::kChannelId, 1)
                        .integer(Field::kUseGlobalDeviceIds, 1)
                        .data()};
}

}  // namespace jaxe::hlo
