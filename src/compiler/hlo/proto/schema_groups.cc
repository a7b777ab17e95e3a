// The groups of a collective. XLA has three ways to write them, and jaxe writes the plain list.
#include <algorithm>

#include "compiler/hlo/proto/proto_fields.h"
#include "compiler/hlo/proto/schema.h"

namespace jaxe::hlo {
namespace {

using Top = field::HloInstructionProto;

constexpr int64_t kMaxDevices = 1 << 24;

// A mesh axis, or a part of one: an id's coordinate along it is `id / stride % size`.
struct Axis {
  int64_t stride = 1;
  int64_t size = 1;
};

void require(bool condition) {
  if (!condition) invalid("the groups of a collective are malformed");
}

int64_t device_count(const Dims& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    require(size > 0 && size <= kMaxDevices / count);
    count *= size;
  }
  return count;
}

// The offsets of all points along `axes`, with the last axis the fastest.
Dims offsets_along(const std::vector<Axis>& axes) {
  Dims offsets = {0};
  for (const Axis& axis : axes) {
    require(axis.size <= kMaxDevices / std::ssize(offsets));
    Dims longer;
    for (const int64_t offset : offsets) {
      for (int64_t step = 0; step < axis.size; ++step)
        longer.push_back(offset + step * axis.stride);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// The numbers from 0, given the dimensions in one field, and transposed as another says.
Dims read_transposed_iota(Codec& codec, int dims_field, int permutation_field) {
  Dims dims;
  Dims permutation;
  codec.bind(dims_field, dims);
  codec.bind(permutation_field, permutation);
  if (dims.empty()) return {};
  device_count(dims);
  require(std::ranges::is_permutation(permutation, iota_dims(std::ssize(dims))));
  const Dims strides = row_major_strides(dims);
  std::vector<Axis> axes;
  for (const int64_t dim : permutation) axes.push_back({strides[dim], dims[dim]});
  return offsets_along(axes);
}

void read_iota_groups(Codec& codec, std::vector<Dims>& groups) {
  using F = field::IotaReplicaGroupListProto;
  int64_t size = 0;
  codec.bind(F::kNumDevicesPerGroup, size);
  const Dims ids = read_transposed_iota(codec, F::kIotaReshapeDims, F::kIotaTransposePerm);
  require(ids.empty() || (size > 0 && std::ssize(ids) % size == 0));
  for (auto first = ids.begin(); first != ids.end(); first += size) {
    groups.emplace_back(first, first + size);
  }
}

void read_mesh(Codec& codec, Dims& sizes, Dims& ids) {
  codec.messages(field::MeshProto::kAxes, sizes,
                 [](Codec& axis, int64_t& size) { axis.bind(field::MeshAxis::kSize, size); });
  codec.message(field::MeshProto::kIotaTransform, [&](Codec& iota) {
    using F = field::IotaTransform;
    ids = read_transposed_iota(iota, F::kReshapeDims, F::kTransposePerm);
  });
  codec.bind(field::MeshProto::kDeviceIds, ids);
}

Axis read_axis(Codec& codec, const Dims& sizes) {
  int64_t index = 0;
  int64_t before = 0;
  int64_t size = 0;
  codec.bind(field::AxisRefProto::kMeshAxisIndex, index);
  codec.message(field::AxisRefProto::kSubAxisInfo, [&](Codec& part) {
    part.bind(field::SubAxis::kPreSize, before);
    part.bind(field::SubAxis::kSize, size);
  });
  require(index >= 0 && index < std::ssize(sizes));
  const int64_t stride = row_major_strides(sizes)[index];
  if (size == 0) return {stride, sizes[index]};
  require(sizes[index] % device_count({before, size}) == 0);
  return {stride * (sizes[index] / (before * size)), size};
}

// A group is the devices of a mesh that differ only along some of its axes.
void read_mesh_groups(Codec& codec, std::vector<Dims>& groups) {
  using F = field::MeshAxesReplicaGroupListProto;
  Dims sizes;
  Dims ids;
  codec.message(F::kMesh, [&](Codec& mesh) { read_mesh(mesh, sizes, ids); });
  if (sizes.empty()) return;
  const int64_t count = device_count(sizes);
  if (ids.empty()) ids = iota_dims(count);
  std::vector<Axis> axes;
  codec.messages(F::kAxes, axes, [&](Codec& inner, Axis& axis) { axis = read_axis(inner, sizes); });
  const Dims offsets = offsets_along(axes);
  for (int64_t first = 0; first < count; ++first) {
    const auto is_at_start = [&](const Axis& axis) { return first / axis.stride % axis.size == 0; };
    if (!std::ranges::all_of(axes, is_at_start)) continue;
    Dims& group = groups.emplace_back();
    for (const int64_t offset : offsets) {
      require(first + offset < std::ssize(ids));
      group.push_back(ids[first + offset]);
    }
  }
}

}  // namespace

void bind_groups(Codec& codec, Opcode opcode, std::vector<Dims>& groups) {
  if (opcode == Opcode::kCollectivePermute) {
    codec.messages(Top::kSourceTargetPairs, groups, [](Codec& inner, Dims& pair) {
      pair.resize(2);
      inner.bind(field::SourceTarget::kSource, pair[0]);
      inner.bind(field::SourceTarget::kTarget, pair[1]);
    });
    return;
  }
  const auto bind_group = [](Codec& inner, Dims& group) {
    inner.bind(field::ReplicaGroup::kReplicaIds, group);
  };
  if (codec.is_reading()) {
    codec.messages(Top::kReplicaGroups, groups, bind_group);
    codec.message(Top::kIotaCollectiveDeviceList,
                  [&](Codec& inner) { read_iota_groups(inner, groups); });
    codec.message(Top::kMeshAxesReplicaGroupList,
                  [&](Codec& inner) { read_mesh_groups(inner, groups); });
  } else if (groups.empty()) {
    return;
  }
  codec.message(Top::kCollectiveDeviceList, [&](Codec& inner) {
    inner.messages(field::CollectiveDeviceListProto::kReplicaGroups, groups, bind_group);
  });
}

}  // namespace jaxe::hlo
