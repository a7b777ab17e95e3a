#include "plugin/service/compile_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/wire.h"

namespace jaxe::pjrt {
namespace {

// Field numbers of XLA's messages.
enum CompileOptionsField { kTupledArguments = 2, kBuildOptions = 3, kOverrides = 7 };
enum BuildOptionsField {
  kReplicas = 4,
  kPartitions = 5,
  kUseSpmd = 6,
  kUseAutoSpmd = 7,
  kDeviceAssignment = 9,
  kPropagatesToResults = 12,
  kPropagatesToParameters = 18,
  kUseShardy = 19
};
enum AssignmentField { kReplicaCount = 1, kComputationCount = 2, kComputationDevices = 3 };
enum ComputationDevicesField { kDeviceIds = 1 };

constexpr int64_t kPartitionerFields[] = {
    kReplicas, kPartitions, kUseSpmd, kPropagatesToResults, kPropagatesToParameters, kUseShardy};

}  // namespace

Placement::Placement(std::string_view compile_options) {
  if (wire::integer_at(compile_options, kTupledArguments)) {
    unimplemented("jaxe does not take a program's arguments as one tuple");
  }
  const std::string_view build = wire::bytes_at(compile_options, kBuildOptions);
  replicas = std::max<int64_t>(wire::integer_at(build, kReplicas), 1);
  partitions = std::max<int64_t>(wire::integer_at(build, kPartitions), 1);

  Dims by_partition;
  for (const wire::Field& partition : wire::fields(wire::bytes_at(build, kDeviceAssignment))) {
    if (partition.number() != kComputationDevices) continue;
    for (const wire::Field& ids : wire::fields(partition.bytes())) {
      if (ids.number() == kDeviceIds) ids.append_integers(by_partition);
    }
  }
  const int64_t count = std::ssize(by_partition);
  if (count > 0 && (count % replicas != 0 || count / replicas != partitions)) {
    invalid(count, " devices are assigned to a program of ", partitions, " partitions and ",
            replicas, " replicas");
  }
  for (int64_t position = 0; position < count; ++position) {
    device_ids.push_back(by_partition[position % partitions * replicas + position / partitions]);
  }

  for (const wire::Field& field : wire::fields(compile_options)) {
    if (field.number() == kOverrides) front_end_options += field.encoded();
  }
  if (partitions == 1) return;
  if (wire::integer_at(build, kUseAutoSpmd)) {
    unimplemented("jaxe does not search for shardings: give shardings, or leave them unspecified");
  }
  wire::Writer kept;
  for (const wire::Field& field : wire::fields(build)) {
    if (contains(kPartitionerFields, field.number())) kept.encoded(field.encoded());
  }
  front_end_options += wire::Writer().message(kBuildOptions, kept).data();
}

std::string Placement::as_device_assignment() const {
  wire::Writer assignment;
  assignment.integer(kReplicaCount, replicas).integer(kComputationCount, partitions);
  for (int64_t partition = 0; partition < partitions; ++partition) {
    Dims ids;
    for (int64_t replica = 0; replica < replicas; ++replica) {
      ids.push_back(device_ids[replica * partitions + partition]);
    }
    assignment.message(kComputationDevices, wire::Writer().integers(kDeviceIds, ids));
  }
  return assignment.data();
}

}  // namespace jaxe::pjrt
