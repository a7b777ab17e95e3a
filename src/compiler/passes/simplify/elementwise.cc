#include <algorithm>
#include <cmath>

#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

// Computes on the smallest array from which the result is a broadcast.
Value compute_before_broadcast(Instruction& instruction) {
  Dims varying;
  for (const Instruction* operand : instruction.operands()) {
    if (operand->opcode != Opcode::kBroadcast) return {};
    varying = joined(varying, operand->attributes.dimensions);
  }
  const Dims& dims = instruction.shape.dims;
  varying = other_dims(instruction.shape.rank(), other_dims(instruction.shape.rank(), varying));
  if (varying.size() == dims.size()) return {};
  Values operands;
  for (const Instruction* operand : instruction.operands()) {
    Dims places = operand->attributes.dimensions;
    for (int64_t& place : places)
      place = std::find(varying.begin(), varying.end(), place) - varying.begin();
    operands.push_back(broadcast(operand_of(*operand, 0), pick(dims, varying), places));
  }
  return broadcast(rebuild(instruction, operands), dims, varying);
}

// Computes before dimensions of size one are added, so that the reshape can meet the next one.
Value compute_before_unsqueeze(Instruction& instruction) {
  const Dims& dims = instruction.shape.dims;
  const Dims* source = nullptr;
  for (Instruction* operand : instruction.operands()) {
    if (splat_scalar(operand) != nullptr) continue;
    if (operand->opcode != Opcode::kReshape) return {};
    const Dims& own = operand->operand(0)->shape.dims;
    if (source != nullptr && *source != own) return {};
    source = &own;
  }
  if (source == nullptr || source->size() >= dims.size() ||
      without_ones(*source) != without_ones(dims)) {
    return {};
  }
  Values operands;
  for (const Instruction* operand : instruction.operands()) {
    const Value inner = operand_of(*operand, 0);
    operands.push_back(operand->opcode == Opcode::kReshape ? inner : broadcast(inner, *source));
  }
  return reshape(rebuild(instruction, operands), dims);
}

// Whether each value of `narrow` is also one of `wide`, and of the same kind.
bool is_widening(DType narrow, DType wide) {
  if (narrow == DType::kPred) return is_integer(wide) ? bit_width(wide) > 1 : bit_width(wide) >= 16;
  if (info(narrow).kind != info(wide).kind || bit_width(wide) <= bit_width(narrow)) return false;
  return !is_float(narrow) || bit_width(wide) >= 32;
}

Value simplify_convert(Instruction& instruction) {
  const Value input = operand_of(instruction, 0);
  if (input.dtype() == instruction.shape.dtype) return input;
  if (input->opcode != instruction.opcode) return {};
  const Value source = {input->operand(0), &instruction};
  if (instruction.opcode == Opcode::kConvert) {
    return is_widening(source.dtype(), input.dtype()) ? convert(source, instruction.shape.dtype)
                                                      : Value();
  }
  return source->shape == instruction.shape && input.dtype() != DType::kPred ? source : Value();
}

Value simplify_commutative(Instruction& instruction, Value x, Value other) {
  const Opcode opcode = instruction.opcode;
  const DType dtype = instruction.shape.dtype;
  if (is_complex(dtype)) return {};
  if (is_identity(opcode, other.get())) return x;
  if (is_float(dtype)) return {};
  const bool is_zero = splat_value(other.get()) == 0.0;
  if (is_zero && (opcode == Opcode::kMultiply || opcode == Opcode::kAnd)) return other;
  if (opcode == Opcode::kOr && is_identity(Opcode::kAnd, other.get())) return other;
  return {};
}

// Like XLA, multiplies by the rounded reciprocal, which can move the result by one unit in the last
// place.
Value divide_by_constant(Value x, double divisor) {
  if (divisor == 1) return x;
  const DType dtype = x.dtype();
  if (dtype != DType::kF32 && dtype != DType::kF64) return {};
  const double reciprocal = 1 / divisor;
  const bool is_normal = dtype == DType::kF32 ? std::isnormal(static_cast<float>(reciprocal))
                                              : std::isnormal(reciprocal);
  return is_normal ? x * reciprocal : Value();
}

// Like XLA, multiplies out a cube although that rounds twice.
Value raise_to_constant(Value x, double exponent) {
  if (exponent == 0) return filled_like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3 && bit_width(x.dtype()) >= 32) return x * x * x;
  if (exponent == -1 && is_float(x.dtype())) return 1 / x;
  return {};
}

Value simplify_with_constant(Instruction& instruction, Value x, double constant) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kSubtract:
    case kShiftLeft:
    case kShiftRightArithmetic:
    case kShiftRightLogical:
      return constant == 0 && !std::signbit(constant) ? x : Value();
    case kDivide:
      return divide_by_constant(x, constant);
    case kPower:
      return raise_to_constant(x, constant);
    default:
      return {};
  }
}

// JAX tests most indices for being negative, also those that cannot be.
Value compare_iota_with_zero(Instruction& instruction) {
  const Instruction& counted = *instruction.operand(0);
  const Direction direction = instruction.attributes.direction;
  if (counted.opcode != Opcode::kIota || !is_signed(counted.shape.dtype) ||
      splat_value(instruction.operand(1)) != 0.0 ||
      (direction != Direction::kLt && direction != Direction::kGe)) {
    return {};
  }
  const bool wraps = counted.shape.element_count() >> (bit_width(counted.shape.dtype) - 1) != 0;
  return wraps ? Value() : filled_like(&instruction, direction == Direction::kGe ? 1 : 0);
}

Value simplify_select(Instruction& instruction) {
  if (instruction.operand(1) == instruction.operand(2)) return instruction.operand(1);
  const std::optional<double> predicate = splat_value(instruction.operand(0));
  return predicate ? instruction.operand(*predicate != 0 ? 1 : 2) : Value();
}

Value simplify_by_opcode(Instruction& instruction) {
  using enum Opcode;
  const Value x = operand_of(instruction, 0);
  switch (instruction.opcode) {
    case kBitcastConvert:
    case kConvert:
      return simplify_convert(instruction);
    case kSelect:
      return simplify_select(instruction);
    case kCompare:
      return compare_iota_with_zero(instruction);
    case kNegate:
    case kNot:
      return x->opcode == instruction.opcode ? x->operand(0) : Value();
    case kReal:
    case kImag:
      return x->opcode == kComplex ? x->operand(instruction.opcode == kReal ? 0 : 1) : Value();
    default:
      break;
  }
  if (instruction.operands().size() != 2) return {};
  const Value y = operand_of(instruction, 1);
  if (has_flag(instruction.opcode, hlo::kCommutative)) {
    const Value simpler = simplify_commutative(instruction, x, y);
    return simpler ? simpler : simplify_commutative(instruction, y, x);
  }
  const std::optional<double> constant = splat_value(y.get());
  return constant ? simplify_with_constant(instruction, x, *constant) : Value();
}

}  // namespace

Value simplify_elementwise(Instruction& instruction) {
  const bool keeps_dims = hlo::is_elementwise(instruction.opcode) ||
                          (instruction.opcode == Opcode::kBitcastConvert &&
                           instruction.shape.dims == instruction.operand(0)->shape.dims);
  if (!keeps_dims) {
    return instruction.opcode == Opcode::kBitcastConvert ? simplify_convert(instruction) : Value();
  }
  if (const Value simpler = simplify_by_opcode(instruction)) return simpler;
  if (const Value smaller = compute_before_broadcast(instruction)) return smaller;
  return compute_before_unsqueeze(instruction);
}

}  // namespace jaxe::passes
