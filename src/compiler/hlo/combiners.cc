#include "compiler/hlo/combiners.h"

#include <algorithm>
#include <limits>

#include "compiler/hlo/literal.h"

namespace jaxe::hlo {
namespace {

std::string all_ones(DType dtype) { return scalar_literal(dtype, dtype == DType::kPred ? 1 : -1); }

std::string extreme(DType dtype, bool is_largest) {
  if (is_float(dtype)) {
    return scalar_literal(dtype, (is_largest ? 1 : -1) * std::numeric_limits<double>::infinity());
  }
  if (!is_signed(dtype)) return is_largest ? all_ones(dtype) : scalar_literal(dtype, 0);
  const uint64_t lowest = uint64_t{1} << (bit_width(dtype) - 1);
  std::string literal;
  append_bits(literal, dtype, is_largest ? lowest - 1 : lowest);
  return literal;
}

}  // namespace

std::optional<std::string> identity_of(Opcode opcode, DType dtype) {
  const DType part = component_type(dtype);
  if (is_float(part) && info(part).non_finite != NonFinite::kIeee) return std::nullopt;
  switch (opcode) {
    case Opcode::kAdd: {
      const std::string zero = scalar_literal(part, -0.0);
      return is_complex(dtype) ? zero + zero : zero;
    }
    case Opcode::kOr:
    case Opcode::kXor:
      return scalar_literal(dtype, 0);
    case Opcode::kMultiply:
      return scalar_literal(dtype, 1);
    case Opcode::kAnd:
      return all_ones(dtype);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      if (is_complex(dtype)) return std::nullopt;
      return extreme(dtype, opcode == Opcode::kMinimum);
    default:
      return std::nullopt;
  }
}

std::optional<Opcode> combining_op(const Instruction& instruction) {
  const auto& parameters = instruction.parent()->parameters();
  const auto& operands = instruction.operands();
  if (!identity_of(instruction.opcode, instruction.shape.dtype) ||
      !std::is_permutation(parameters.begin(), parameters.end(), operands.begin(),
                           operands.end())) {
    return std::nullopt;
  }
  return instruction.opcode;
}

bool is_elementwise(const Computation& computation) {
  const std::vector<Instruction*> all = computation.post_order();
  return std::all_of(all.begin(), all.end(), [](const Instruction* each) {
    using enum Opcode;
    const Opcode opcode = each->opcode;
    if (opcode == kTuple || opcode == kGetTupleElement) return true;
    return each->shape.is_array() && each->shape.rank() == 0 &&
           (is_elementwise(opcode) || opcode == kParameter || opcode == kConstant ||
            opcode == kBitcastConvert);
  });
}

Values apply_elementwise(const Computation& computation, const Values& arrays) {
  const Value first = arrays.front();
  Values clones(computation.id_bound());
  for (const Instruction* each : computation.post_order()) {
    Values operands;
    for (const Instruction* operand : each->operands()) operands.push_back(clones[operand->id()]);
    Value& clone = clones[each->id()];
    if (each->opcode == Opcode::kParameter) {
      clone = arrays[each->attributes.index];
    } else if (each->opcode == Opcode::kConstant) {
      clone = broadcast(constant(first, each->shape, each->attributes.literal), first.dims());
    } else {
      clone = build(first, each->opcode, operands, each->attributes, each->shape);
    }
  }
  return leaves(clones[computation.root()->id()]);
}

}  // namespace jaxe::hlo
