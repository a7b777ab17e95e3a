#include "compiler/passes/routines.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/hlo/panels.h"
#include "compiler/hlo/short_fft.h"
#include "compiler/passes/expand/fourier.h"
#include "compiler/passes/linalg/lapack.h"
#include "compiler/passes/linalg/matrices.h"
#include "program/routines.h"

namespace jaxe::passes {
namespace {

Value call(std::string_view target, Value operand, const Shape& result, std::string_view flag,
           bool is_set) {
  return build(
      operand, Opcode::kCustomCall, {operand},
      {.custom_call = {.target = std::string(target), .api_version = hlo::CustomCall::kTypedFfi},
       .backend_config = concat("{", flag, " = ", is_set ? "true" : "false", "}")},
      result);
}

// A short one fuses with its neighbours instead.
Value call_fft(Instruction& fft) {
  if (is_short_fft(fft)) return {};
  return by_dimension(fft, [&](Value x, FftType type, int64_t length) {
    const DType dtype = type == FftType::kRealForward || type == FftType::kRealInverse
                            ? fft.shape.dtype
                            : x.dtype();
    return call(program::kFftTarget, x,
                Shape::array(dtype, {x.size(0), output_count(type, length), x.size(2)}), "inverse",
                is_inverse(type));
  });
}

Value call_eigh(Instruction& lapack) {
  const std::optional<char> triangle = triangle_of_batched_eigh(lapack, program::kLargestEighSide);
  if (!triangle) return {};
  const Value given = operand_of(lapack, 0);
  const Value matrices = as_matrices(given);
  std::vector<Shape> results = {
      Shape::array(component_type(given.dtype()), {matrices.size(0), matrices.size(1)})};
  const bool wants_vectors =
      &lapack == lapack.parent()->root() ||
      std::ranges::any_of(lapack.users(), [](const Instruction* user) {
        return user->opcode != Opcode::kGetTupleElement || user->attributes.index == 0;
      });
  if (wants_vectors) results.push_back(matrices->shape);
  const Values parts =
      leaves(call(program::kEighTarget, matrices, Shape::tuple(results), "lower", triangle == 'L'));
  const std::vector<Shape>& shapes = lapack.shape.elements;
  return hlo::tuple(given, {wants_vectors ? reshape(parts[1], given.dims()) : given,
                            reshape(parts[0], shapes[1].dims), filled(given, shapes[2], 0)});
}

Value call_routine(Instruction& instruction) {
  if (instruction.opcode == Opcode::kCustomCall) return call_eigh(instruction);
  if (instruction.opcode != Opcode::kFft || is_empty_array(instruction.shape) ||
      is_empty_array(instruction.operand(0)->shape)) {
    return {};
  }
  return call_fft(instruction);
}

}  // namespace

void call_routines(Module& module) { rewrite_all(module, call_routine); }

bool is_routine_call(const Instruction& instruction) {
  const std::string& target = instruction.attributes.custom_call.target;
  return target == program::kFftTarget || target == program::kEighTarget ||
         !lapack_routine(instruction).empty() || panel_op(instruction);
}

}  // namespace jaxe::passes
