#include "compiler/hlo/fp64.h"

#include <algorithm>

namespace jaxe::hlo {
namespace {

using enum Opcode;

constexpr Opcode kWithoutArithmetic[] = {kBitcast,
                                         kBitcastConvert,
                                         kBroadcast,
                                         kComplex,
                                         kConcatenate,
                                         kConditional,
                                         kConstant,
                                         kCopy,
                                         kCustomCall,
                                         kDynamicSlice,
                                         kDynamicUpdateSlice,
                                         kFusion,
                                         kGather,
                                         kGetTupleElement,
                                         kImag,
                                         kPad,
                                         kParameter,
                                         kReal,
                                         kReshape,
                                         kReverse,
                                         kSelect,
                                         kSlice,
                                         kTranspose,
                                         kTuple,
                                         kWhile};

// Of the largest float64 or complex128 array in it, or -1.
int64_t wide_elements(const Shape& shape) {
  int64_t most = component_type(shape.dtype) == DType::kF64 ? shape.element_count() : -1;
  for (const Shape& element : shape.elements) most = std::max(most, wide_elements(element));
  return most;
}

int64_t wide_elements(const Instruction& instruction) {
  int64_t most = wide_elements(instruction.shape);
  for (const Instruction* operand : instruction.operands())
    most = std::max(most, wide_elements(operand->shape));
  return most;
}

bool has_floats(const Instruction& instruction) {
  return is_float(component_type(instruction.shape.dtype));
}

}  // namespace

bool needs_fp64(const Instruction& instruction) {
  if (instruction.opcode == kConvert && has_floats(instruction) &&
      has_floats(*instruction.operand(0)))
    return false;
  return std::ranges::count(kWithoutArithmetic, instruction.opcode) == 0 &&
         wide_elements(instruction) >= 0;
}

const Instruction* find_fp64(const Module& module, int64_t fewest_elements) {
  const std::vector<Computation*> computations = module.post_order();
  for (auto computation = computations.rbegin(); computation != computations.rend();
       ++computation) {
    for (const Instruction* each : (*computation)->post_order()) {
      if (needs_fp64(*each) && wide_elements(*each) >= fewest_elements) return each;
    }
  }
  return nullptr;
}

}  // namespace jaxe::hlo
