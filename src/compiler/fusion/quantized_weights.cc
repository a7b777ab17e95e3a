#include "compiler/fusion/quantized_weights.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;

bool is_layout_change(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kTranspose;
}

// Both 16-bit floats hold every integer of up to eight bits.
bool is_decoded(const Instruction& instruction) {
  if (is_layout_change(instruction)) return is_decoded(*instruction.operand(0));
  if (instruction.opcode != Opcode::kConvert) return false;
  const DType stored = instruction.operand(0)->shape.dtype;
  return is_integer(stored) && bit_width(stored) <= 8;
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

}  // namespace

Value widen_operand(Value operand, DType dtype) {
  const bool is_half = operand.dtype() == DType::kBF16 || operand.dtype() == DType::kF16;
  if (!is_half || dtype != DType::kF32 || !is_dequantized(*operand.get()))
    return convert(operand, dtype);
  hlo::Values operands = operands_of(*operand.get());
  if (operand->opcode == Opcode::kConvert) return convert(operands[0], dtype);
  for (Value& each : operands) each = widen_operand(each, dtype);
  return build(operand, operand->opcode, operands, operand->attributes,
               Shape::array(dtype, operand.dims()));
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
