#include <algorithm>

#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

Value broadcast_scalar_operands(Instruction& instruction) {
  const auto& operands = instruction.operands();
  const auto is_whole = [&](const Instruction* each) {
    return each->shape.dims == instruction.shape.dims;
  };
  if (std::all_of(operands.begin(), operands.end(), is_whole)) return {};
  return elementwise(instruction.opcode, operands_of(instruction));
}

// A positive shift moves elements towards the start.
Value expand_shuffle(Instruction& instruction) {
  Value x = operand_of(instruction, 0);
  for (size_t i = 0; i < instruction.attributes.shifts.size(); ++i) {
    const int64_t dim = instruction.attributes.dimensions[i];
    const int64_t size = x.size(dim);
    const int64_t cut = (instruction.attributes.shifts[i] % size + size) % size;
    x = hlo::concatenate({slice_in_dim(x, dim, cut, size), slice_in_dim(x, dim, 0, cut)}, dim);
  }
  return x;
}

Value expand_by_opcode(Instruction& instruction, const Target& target) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kAddDependency:
      // Only side effects could tell, and they keep their order anyway.
      return instruction.operand(0);
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return expand_batch_norm(instruction);
    case kOptimizationBarrier:
      if (instruction.metadata.frontend_attribute(kOverwrittenAttribute) != "true" ||
          !instruction.shape.is_array()) {
        return {};
      }
      return uninitialized(&instruction, instruction.shape);
    case kCholesky:
      return expand_cholesky(instruction, target);
    case kDot:
      return expand_dot_algorithm(instruction);
    case kFft:
      return expand_fft(instruction);
    case kRaggedDot:
      return expand_ragged_dot(instruction);
    case kStochasticConvert:
      return expand_stochastic_convert(instruction);
    case kTriangularSolve:
      return expand_triangular_solve(instruction, target);
    case kClamp:
    case kSelect:
      return broadcast_scalar_operands(instruction);
    case kCustomCall:
      return expand_custom_call(instruction, target);
    case kGetDimensionSize:
      return hlo::scalar(
          &instruction, DType::kS32,
          static_cast<double>(
              instruction.operand(0)->shape.dims[instruction.attributes.dimensions[0]]));
    case kMap:
      return expand_map(instruction);
    case kRng:
      return expand_rng(instruction);
    case kRngBitGenerator:
      return expand_rng_bit_generator(instruction);
    case kScan:
      return expand_scan(instruction);
    case kShuffle:
      return expand_shuffle(instruction);
    default:
      return {};
  }
}

}  // namespace

void expand(Module& module, const Target& target) {
  rewrite_all(module, [&](Instruction& instruction) {
    const Value trivial = eliminate_zero_size(instruction);
    return trivial ? trivial : expand_by_opcode(instruction, target);
  });
}

void remove_barriers(Module& module) {
  rewrite_all(module, [](Instruction& instruction) -> Value {
    if (instruction.opcode == Opcode::kOptimizationBarrier) return instruction.operand(0);
    return forward_tuple_element(instruction);
  });
}

}  // namespace jaxe::passes
