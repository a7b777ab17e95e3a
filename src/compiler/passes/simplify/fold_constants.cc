// Computes at compile time what is small and depends only on constants. An array of one repeated
// value is always written as a broadcast, and an iota stays an iota, because neither needs memory.
#include <algorithm>

#include "compiler/hlo/literal.h"
#include "compiler/passes/simplify/rules.h"
#include "compiler/passes/simplify/scalar_math.h"

namespace jaxe::passes {
namespace {

constexpr int64_t kMaxElements = 4096;
// Index vectors are this small, and worth folding even when they are made from broadcasts.
constexpr int64_t kMaxIndexElements = 8;

using Literals = std::vector<std::string>;

bool is_known(const Instruction* instruction) {
  if (instruction->opcode == Opcode::kBroadcast) instruction = instruction->operand(0);
  return instruction->opcode == Opcode::kConstant ||
         (instruction->opcode == Opcode::kIota && instruction->shape.rank() == 1 &&
          !is_complex(instruction->shape.dtype));
}

std::string elements_of(const Instruction& known) {
  const Shape& shape = known.shape;
  if (known.opcode == Opcode::kConstant) return known.attributes.literal;
  if (known.opcode == Opcode::kIota) {
    std::string literal;
    for (int64_t i = 0; i < shape.dims[0]; ++i) {
      hlo::append_bits(literal, shape.dtype,
                       convert_scalar(DType::kS64, shape.dtype, i).value_or(0));
    }
    return literal;
  }
  const Dims own = row_major_strides(known.operand(0)->shape.dims);
  Dims strides(shape.rank(), 0);
  for (size_t i = 0; i < own.size(); ++i) strides[known.attributes.dimensions[i]] = own[i];
  return hlo::strided_literal(elements_of(*known.operand(0)), shape, 0, strides);
}

std::string fold_view(const Instruction& instruction, const std::string& input) {
  const hlo::Attributes& attributes = instruction.attributes;
  Dims strides = row_major_strides(instruction.operand(0)->shape.dims);
  int64_t offset = 0;
  if (instruction.opcode == Opcode::kTranspose) strides = pick(strides, attributes.dimensions);
  if (instruction.opcode == Opcode::kReverse) {
    for (const int64_t dim : attributes.dimensions) {
      offset += strides[dim] * (instruction.shape.dims[dim] - 1);
      strides[dim] = -strides[dim];
    }
  }
  for (size_t dim = 0; dim < attributes.slice.size(); ++dim) {
    offset += strides[dim] * attributes.slice[dim].start;
    if (instruction.shape.dims[dim] > 1) strides[dim] *= attributes.slice[dim].stride;
  }
  return hlo::strided_literal(input, instruction.shape, offset, strides);
}

// Takes one equal share of each input in turn, `rounds` times.
std::string interleave(const Literals& inputs, int64_t rounds) {
  std::string literal;
  for (int64_t round = 0; round < rounds; ++round) {
    for (const std::string& input : inputs) {
      const size_t share = input.size() / rounds;
      literal.append(input, round * share, share);
    }
  }
  return literal;
}

std::optional<std::string> fold_complex_convert(const Instruction& instruction,
                                                const std::string& input) {
  const DType from = instruction.operand(0)->shape.dtype;
  const DType to = instruction.shape.dtype;
  if (!is_complex(to)) return std::nullopt;
  std::string literal;
  for (int64_t i = 0; i < std::ssize(input) / byte_width(component_type(from)); ++i) {
    const std::optional<uint64_t> bits =
        convert_scalar(component_type(from), component_type(to), hlo::read_bits(input, from, i));
    if (!bits) return std::nullopt;
    hlo::append_bits(literal, to, *bits);
    if (!is_complex(from)) hlo::append_bits(literal, to, 0);
  }
  return literal;
}

std::optional<std::string> fold_elementwise(const Instruction& instruction,
                                            const Literals& inputs) {
  const Shape& shape = instruction.shape;
  const DType input_type = instruction.operands().back()->shape.dtype;
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::kComplex) return interleave(inputs, shape.element_count());
  if (is_complex(input_type) && (opcode == Opcode::kReal || opcode == Opcode::kImag)) {
    return hlo::strided_literal(inputs[0], Shape::array(shape.dtype, {shape.element_count()}),
                                opcode == Opcode::kImag ? 1 : 0, {2});
  }
  if (is_complex(input_type) || is_complex(shape.dtype)) {
    if (opcode != Opcode::kConvert) return std::nullopt;
    return fold_complex_convert(instruction, inputs[0]);
  }
  std::string literal;
  for (int64_t i = 0, count = shape.element_count(); i < count; ++i) {
    std::array<uint64_t, 3> operands = {};
    for (size_t k = 0; k < inputs.size(); ++k) {
      operands[k] = hlo::read_bits(inputs[k], instruction.operand(k)->shape.dtype, i);
    }
    const std::optional<uint64_t> bits = evaluate_scalar(instruction, operands);
    if (!bits) return std::nullopt;
    hlo::append_bits(literal, shape.dtype, *bits);
  }
  return literal;
}

std::optional<std::string> fold(const Instruction& instruction, const Literals& inputs) {
  using enum Opcode;
  const Shape& shape = instruction.shape;
  switch (instruction.opcode) {
    case kBitcastConvert:
      if (shape.dtype == DType::kPred || bit_width(shape.dtype) < 8 ||
          bit_width(instruction.operand(0)->shape.dtype) < 8) {
        return std::nullopt;
      }
      return inputs[0];
    case kReshape:
      return inputs[0];
    case kReverse:
    case kSlice:
    case kTranspose:
      return fold_view(instruction, inputs[0]);
    case kConcatenate:
      return interleave(inputs,
                        product(std::span(shape.dims).first(instruction.attributes.dimensions[0])));
    default:
      if (!hlo::is_elementwise(instruction.opcode)) return std::nullopt;
      return fold_elementwise(instruction, inputs);
  }
}

bool is_worth_folding(const Instruction& instruction) {
  const auto& operands = instruction.operands();
  if (operands.empty() || !instruction.shape.is_array() ||
      instruction.opcode == Opcode::kBroadcast ||
      !std::all_of(operands.begin(), operands.end(), is_known)) {
    return false;
  }
  int64_t largest = instruction.shape.element_count();
  int64_t stored = 0;
  for (const Instruction* operand : operands) {
    largest = std::max(largest, operand->shape.element_count());
    if (operand->opcode == Opcode::kConstant) stored += operand->shape.byte_size();
  }
  // Narrowing saves memory at any size, and spares the device the wide type.
  if (instruction.opcode == Opcode::kConvert && instruction.shape.byte_size() < stored) return true;
  return largest <= kMaxElements &&
         (stored > 0 || instruction.shape.element_count() <= kMaxIndexElements);
}

Value uniform_as_broadcast(Instruction& array) {
  const std::string_view literal = array.attributes.literal;
  const size_t width = byte_width(array.shape.dtype);
  if (array.shape.rank() == 0 || literal.empty() ||
      literal.substr(width) != literal.substr(0, literal.size() - width)) {
    return {};
  }
  return broadcast(
      hlo::constant(&array, Shape::array(array.shape.dtype), std::string(literal.substr(0, width))),
      array.shape.dims);
}

}  // namespace

Value fold_constant(Instruction& instruction) {
  if (instruction.opcode == Opcode::kConstant) return uniform_as_broadcast(instruction);
  if (!is_worth_folding(instruction)) return {};
  Literals inputs;
  for (const Instruction* operand : instruction.operands()) inputs.push_back(elements_of(*operand));
  std::optional<std::string> literal = fold(instruction, inputs);
  if (!literal) return {};
  return hlo::constant(&instruction, instruction.shape, std::move(*literal));
}

}  // namespace jaxe::passes
