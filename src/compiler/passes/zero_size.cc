#include <algorithm>

#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

// Gives indices whose vectors are empty one component, which points into a new last dimension of
// the operands, of size one.
Value index_into_unit_dim(Instruction& instruction, size_t input_count) {
  Values operands = operands_of(instruction);
  hlo::Attributes attributes = instruction.attributes;
  const Dims dims = operands[0].dims();
  Shape indices = operands[input_count]->shape;
  indices.dims[attributes.indexing.index_vector_dim] = 1;
  operands[input_count] = filled(&instruction, indices, 0);
  for (size_t i = 0; i < input_count; ++i)
    operands[i] = reshape(operands[i], joined(dims, Dims{1}));
  attributes.indexing.index_map = {std::ssize(dims)};
  attributes.indexing.collapsed_dims.push_back(std::ssize(dims));
  const bool is_gather = instruction.opcode == Opcode::kGather;
  if (is_gather) attributes.slice_sizes.push_back(1);
  const Value result =
      build(&instruction, instruction.opcode, operands, attributes, {}, instruction.called);
  if (is_gather) return result;
  Values results = leaves(result);
  for (Value& each : results) each = reshape(each, dims);
  return array_or_tuple(results);
}

Value initial_values(Instruction& instruction, size_t first) {
  const Dims dims = instruction.shape.leaves().front().dims;
  Values results = operands_of(instruction, first);
  for (Value& each : results) each = broadcast(each, dims);
  return array_or_tuple(results);
}

Value bypass_empty_operand(Instruction& instruction) {
  using enum Opcode;
  const size_t half = instruction.operands().size() / 2;
  switch (instruction.opcode) {
    case kConcatenate: {
      Values parts = operands_of(instruction);
      std::erase_if(parts, [](Value part) { return is_empty_array(part->shape); });
      return concatenate(parts, instruction.attributes.dimensions[0]);
    }
    case kDynamicUpdateSlice:
      return instruction.operand(0);
    case kPad:
    case kReduce:
    case kReduceWindow:
      return initial_values(instruction, half);
    case kSelectAndScatter:
      return initial_values(instruction, 2);
    case kScatter:
      if (is_empty_array(instruction.operands().back()->shape)) {
        return array_or_tuple(operands_of(instruction, 0, half));
      }
      return index_into_unit_dim(instruction, half);
    case kGather:
      if (!is_empty_array(instruction.operand(0)->shape))
        return index_into_unit_dim(instruction, 1);
      [[fallthrough]];
    case kConvolution:
    case kDot:
    case kFft:
    case kRaggedDot:
      return filled(&instruction, instruction.shape, 0);
    default:
      return {};
  }
}

bool holds_only_empty_arrays(const Shape& shape) {
  if (shape.elements.empty()) return is_empty_array(shape);
  return std::all_of(shape.elements.begin(), shape.elements.end(), holds_only_empty_arrays);
}

}  // namespace

Value eliminate_zero_size(Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::kParameter || opcode == Opcode::kConstant || opcode == Opcode::kTuple)
    return {};
  if (holds_only_empty_arrays(instruction.shape) && !instruction.has_side_effect()) {
    Values empties;
    for (const Shape& leaf : instruction.shape.leaves()) {
      empties.push_back(hlo::constant(&instruction, Shape::array(leaf.dtype, leaf.dims), ""));
    }
    return assemble(&instruction, instruction.shape, empties);
  }
  const auto& operands = instruction.operands();
  const auto is_empty = [](const Instruction* operand) { return is_empty_array(operand->shape); };
  if (std::none_of(operands.begin(), operands.end(), is_empty)) return {};
  return bypass_empty_operand(instruction);
}

}  // namespace jaxe::passes
