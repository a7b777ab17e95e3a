// Dots and unpadded convolutions as one thing: a batch of matmuls over strided operands.
#pragma once

#include <array>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/kernel/index.h"

namespace jaxe::fusion {

class Contraction {
 public:
  // Which operands vary along a dimension of the result.
  enum class Role : uint8_t { kLeft, kRight, kBatch };

  explicit Contraction(const hlo::Instruction& instruction);

  // A reshape of the result in which each dimension has one role.
  const Dims& space() const { return space_; }
  const std::vector<Role>& roles() const { return roles_; }
  // The dimensions that are summed over, in the order that the left operand stores them.
  const Dims& reduced_dims() const { return reduced_dims_; }
  // The product of the sizes of the dimensions in `dims`, one for each of space(), with this role.
  int64_t extent(Role role, const Dims& dims) const;

  // The index into operand 0 or 1 of one element, for an index into space().
  kernel::Indices operand_index(int operand, const kernel::Indices& at,
                                const kernel::Indices& reduced_index) const;

 private:
  // Stepping along an axis, of the space or of the reduced elements, steps along a dimension of an
  // operand.
  struct Step {
    bool is_reduced;
    size_t axis;
    int64_t dim;
    int64_t stride;
  };

  void add_space_axis(int64_t size, Role role);
  void add_reduced_axis(int64_t size);
  // Ties the axis that was added last to a dimension of an operand.
  void tie(int operand, int64_t dim, int64_t stride = 1);
  void describe_dot(const hlo::Instruction& dot);
  void describe_convolution(const hlo::Instruction& convolution);

  Dims space_;
  std::vector<Role> roles_;
  Dims reduced_dims_;
  std::array<std::vector<Step>, 2> steps_;
  std::array<Dims, 2> origins_;
};

}  // namespace jaxe::fusion
