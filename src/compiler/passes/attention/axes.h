// Follows the axes of one array through the reshapes and transposes that others are of it. Axes are
// numbered, none has size 1, and an array is known by their order in its row-major elements.
#pragma once

#include <optional>
#include <vector>

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

using AxisGroups = std::vector<Dims>;

struct Labelled {
  Value value;
  Dims order;
  Dims sizes;  // by the axis's number

  // The axes of each of its dimensions, if none is split between two.
  std::optional<AxisGroups> axes_of_dims() const;
  // With one dimension for each group.
  Value arranged(const AxisGroups& groups) const;
  // The inverse, for an array that is to take this one's place.
  Value restored(Value arranged, const AxisGroups& groups) const;
  // Those along which it may differ.
  Dims varying_axes() const;

  bool operator==(const Labelled& other) const {
    return value.get() == other.value.get() && order == other.order && sizes == other.sizes;
  }
};

Dims flattened(const AxisGroups& groups);
Dims flattened(const AxisGroups& groups, const Dims& picks);
bool have_same_axes(const Dims& a, const Dims& b);

// An elementwise op, a reshape or a transpose.
bool is_pointwise(const Instruction& instruction);
// For such an op, or a broadcast.
std::optional<Labelled> labelled_operand(const Labelled& result, size_t number);
std::optional<Labelled> labelled_user(const Labelled& operand, Instruction& user);

}  // namespace jaxe::passes
