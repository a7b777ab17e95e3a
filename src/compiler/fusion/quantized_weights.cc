#include "compiler/fusion/quantized_weights.h"

#include <algorithm>

#include "compiler/fusion/kinds.h"
#include "compiler/hlo/unpacking.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;

bool is_layout_change(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kTranspose;
}

// Both 16-bit floats hold every integer of up to eight bits, and every value of these floats.
bool is_decoded(const Instruction& instruction) {
  if (is_layout_change(instruction)) return is_decoded(*instruction.operand(0));
  if (instruction.opcode != Opcode::kConvert) return false;
  const DType stored = instruction.operand(0)->shape.dtype;
  return bit_width(stored) <= 8 &&
         (is_integer(stored) || (is_float(stored) && has_sign_bit(info(stored))));
}

bool is_dequantized(const Instruction& instruction) {
  if (is_layout_change(instruction)) return is_dequantized(*instruction.operand(0));
  if (instruction.opcode != Opcode::kMultiply) return is_decoded(instruction);
  const auto is_scaled = [&](size_t side) {
    return is_decoded(*instruction.operand(side)) &&
           instruction.operand(1 - side)->opcode == Opcode::kBroadcast;
  };
  return is_scaled(0) || is_scaled(1);
}

bool is_rounded_to_half(const Instruction* operand) {
  const DType dtype = operand->shape.dtype;
  return (dtype == DType::kBF16 || dtype == DType::kF16) && is_dequantized(*operand);
}

Instruction* under_reshapes(Instruction* instruction) {
  while (instruction->opcode == Opcode::kReshape) instruction = instruction->operand(0);
  return instruction;
}

bool has_rows_of_words(const Instruction& instruction) {
  return instruction.shape.rank() > 0 && instruction.shape.dims.back() % kCodesInWord == 0;
}

// The codes that it is a conversion of, if those lie in whole words.
Instruction* packed_codes(Instruction* instruction) {
  instruction = under_reshapes(instruction);
  if (!is_decoded(*instruction) || instruction->opcode != Opcode::kConvert) return nullptr;
  const Instruction* source = under_reshapes(instruction->operand(0));
  while ((source->opcode == Opcode::kSlice || source->opcode == Opcode::kDynamicSlice) &&
         has_rows_of_words(*source) &&
         source->shape.dims.back() == source->operand(0)->shape.dims.back()) {
    source = under_reshapes(source->operand(0));
  }
  const bool is_packed = is_unpacking(*source) && is_integer(source->shape.dtype) &&
                         bit_width(source->shape.dtype) == 4 &&
                         source->shape.dims.back() == kCodesInWord;
  return is_packed ? instruction->operand(0) : nullptr;
}

}  // namespace

std::optional<PackedWeights> as_packed_weights(Instruction& operand) {
  if (!has_rows_of_words(operand)) return std::nullopt;
  if (Instruction* codes = packed_codes(&operand)) return PackedWeights{codes, nullptr};
  const Instruction& product = *under_reshapes(&operand);
  if (product.opcode != Opcode::kMultiply || !has_rows_of_words(product)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    Instruction* codes = packed_codes(product.operand(side));
    Instruction* scales = product.operand(1 - side);
    if (codes && scales->opcode == Opcode::kBroadcast &&
        !contains(scales->attributes.dimensions, product.shape.rank() - 1)) {
      return PackedWeights{codes, scales};
    }
  }
  return std::nullopt;
}

Value widen_operand(Value operand, DType dtype) {
  if (dtype != DType::kF32 || !is_rounded_to_half(operand.get())) return convert(operand, dtype);
  hlo::Values operands = operands_of(*operand.get());
  if (operand->opcode == Opcode::kConvert) return convert(operands[0], dtype);
  for (Value& each : operands) each = widen_operand(each, dtype);
  return build(operand, operand->opcode, operands, operand->attributes,
               Shape::array(dtype, operand.dims()));
}

bool rounds_its_weights(const Instruction& instruction) {
  return instruction.opcode == Opcode::kDot &&
         summing_type(instruction.shape.dtype) == DType::kF32 &&
         std::ranges::any_of(instruction.operands(), is_rounded_to_half);
}

Value widen_weights(const Instruction& dot) {
  hlo::Values operands = operands_of(dot);
  for (Value& each : operands) {
    if (is_rounded_to_half(each.get())) each = widen_operand(each, DType::kF32);
  }
  return build(operands[0], Opcode::kDot, operands, dot.attributes, dot.shape);
}

int64_t group_size(const Instruction& operand) {
  if (operand.opcode != Opcode::kReshape || !is_dequantized(operand)) return 1;
  const Dims& before = operand.operand(0)->shape.dims;
  return !before.empty() && operand.shape.dims.back() % before.back() == 0 &&
                 before.back() < operand.shape.dims.back()
             ? before.back()
             : 1;
}

}  // namespace jaxe::fusion
