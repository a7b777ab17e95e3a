#include "compiler/passes/attention/axes.h"

#include <algorithm>
#include <unordered_map>

namespace jaxe::passes {
namespace {

// The dimensions of a reshape that a step along the `varying` ones can change.
Dims after_reshape(const Dims& varying, const Dims& from, const Dims& to) {
  const Dims from_strides = row_major_strides(from);
  const Dims to_strides = row_major_strides(to);
  Dims result = iota_dims(std::ssize(to));
  std::erase_if(result, [&](int64_t dim) {
    return to[dim] == 1 || std::ranges::all_of(varying, [&](int64_t source) {
             return to_strides[dim] % (from_strides[source] * from[source]) == 0 ||
                    from_strides[source] % (to_strides[dim] * to[dim]) == 0;
           });
  });
  return result;
}

class VaryingDims {
 public:
  const Dims& of(const Instruction& instruction) {
    if (const auto known = known_.find(&instruction); known != known_.end()) return known->second;
    Dims dims = find(instruction);
    std::erase_if(dims, [&](int64_t dim) { return instruction.shape.dims[dim] == 1; });
    return known_[&instruction] = std::move(dims);
  }

 private:
  Dims find(const Instruction& instruction) {
    const Dims& places = instruction.attributes.dimensions;
    switch (instruction.opcode) {
      case Opcode::kIota:
        return places;
      case Opcode::kBroadcast:
        return pick(places, of(*instruction.operand(0)));
      case Opcode::kTranspose:
        return pick(inverse_permutation(places), of(*instruction.operand(0)));
      case Opcode::kReshape:
        return after_reshape(of(*instruction.operand(0)), instruction.operand(0)->shape.dims,
                             instruction.shape.dims);
      default:
        Dims dims = iota_dims(instruction.shape.rank());
        if (!is_elementwise(instruction.opcode)) return dims;
        std::erase_if(dims, [&](int64_t dim) {
          return std::ranges::none_of(instruction.operands(), [&](const Instruction* operand) {
            return contains(of(*operand), dim);
          });
        });
        return dims;
    }
  }

  std::unordered_map<const Instruction*, Dims> known_;
};

Value reorder(Value x, const Dims& from, const Dims& to, const Dims& sizes) {
  Dims permutation;
  for (const int64_t axis : to) permutation.push_back(std::ranges::find(from, axis) - from.begin());
  return transpose(reshape(x, pick(sizes, from)), permutation);
}

std::optional<Labelled> regrouped(const Labelled& known, Instruction& other, const Dims& dims) {
  const std::optional<AxisGroups> groups = known.axes_of_dims();
  if (!groups) return std::nullopt;
  return Labelled{&other, flattened(*groups, dims), known.sizes};
}

}  // namespace

std::optional<AxisGroups> Labelled::axes_of_dims() const {
  AxisGroups groups;
  auto next = order.begin();
  for (const int64_t size : value.dims()) {
    Dims& group = groups.emplace_back();
    while (next != order.end() && product(pick(sizes, group)) < size) group.push_back(*next++);
    if (product(pick(sizes, group)) != size) return std::nullopt;
  }
  return groups;
}

Value Labelled::arranged(const AxisGroups& groups) const {
  Dims dims;
  for (const Dims& group : groups) dims.push_back(product(pick(sizes, group)));
  return reshape(reorder(value, order, flattened(groups), sizes), dims);
}

Value Labelled::restored(Value arranged, const AxisGroups& groups) const {
  return reshape(reorder(convert(arranged, value.dtype()), flattened(groups), order, sizes),
                 value.dims());
}

Dims Labelled::varying_axes() const {
  return pick(order,
              after_reshape(VaryingDims().of(*value.get()), value.dims(), pick(sizes, order)));
}

Dims flattened(const AxisGroups& groups) {
  return flattened(groups, iota_dims(std::ssize(groups)));
}

Dims flattened(const AxisGroups& groups, const Dims& picks) {
  Dims axes;
  for (const int64_t each : picks) axes = joined(std::move(axes), groups[each]);
  return axes;
}

bool have_same_axes(const Dims& a, const Dims& b) { return std::ranges::is_permutation(a, b); }

bool is_pointwise(const Instruction& instruction) {
  return is_elementwise(instruction.opcode) || instruction.opcode == Opcode::kReshape ||
         instruction.opcode == Opcode::kTranspose;
}

std::optional<Labelled> labelled_operand(const Labelled& result, size_t number) {
  Instruction& operand = *result.value->operand(number);
  const Dims& places = result.value->attributes.dimensions;
  if (result.value->opcode == Opcode::kTranspose)
    return regrouped(result, operand, inverse_permutation(places));
  if (result.value->opcode == Opcode::kBroadcast) return regrouped(result, operand, places);
  return Labelled{&operand, result.order, result.sizes};
}

std::optional<Labelled> labelled_user(const Labelled& operand, Instruction& user) {
  if (user.opcode == Opcode::kTranspose)
    return regrouped(operand, user, user.attributes.dimensions);
  return Labelled{&user, operand.order, operand.sizes};
}

}  // namespace jaxe::passes
