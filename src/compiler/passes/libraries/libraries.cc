#include "compiler/passes/libraries/libraries.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/passes/libraries/rules.h"
#include "jaxe/sycl_package.h"

namespace jaxe::passes {
namespace {

struct LibraryRule {
  Opcode opcode;
  Moment moment;
  bool (*is_large)(const Instruction&);
  Value (*offer)(Instruction&, const Libraries&);
};

constexpr LibraryRule kLibraryRules[] = {
    {Opcode::kFft, Moment::kBeforeExpansion, is_large_fft, offer_fft},
    {Opcode::kCustomCall, Moment::kBeforeExpansion, is_large_factorisation,
     offer_larger_factorisation},
    {Opcode::kDot, Moment::kAfterSimplification, is_large_matmul, offer_matmul},
    {Opcode::kConvolution, Moment::kAfterSimplification, is_large_convolution, offer_convolution},
    {Opcode::kCustomCall, Moment::kAfterSimplification, is_large_factorisation,
     offer_factorisation},
};

bool is_narrow_float(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

bool can_be_offered(const Instruction& instruction, const Target& target) {
  std::vector<Shape> shapes = instruction.shape.leaves();
  for (const Instruction* operand : instruction.operands()) shapes.push_back(operand->shape);
  const auto fits = [&](const Shape& shape) {
    return shape.is_array() && !is_empty_array(shape) &&
           (target.has_fp64 || component_type(shape.dtype) != DType::kF64);
  };
  return !instruction.operands().empty() && !instruction.has_side_effect() &&
         std::all_of(shapes.begin(), shapes.end(), fits);
}

}  // namespace

bool call_libraries(Module& module, const Target& target, const Libraries& libraries,
                    Moment moment) {
  if (!libraries.accept) return false;
  bool has_changed = false;
  for (const Computation* computation : module.control_flow_computations()) {
    for (Instruction* instruction : computation->post_order()) {
      for (const LibraryRule& rule : kLibraryRules) {
        if (rule.opcode != instruction->opcode || rule.moment != moment ||
            !can_be_offered(*instruction, target) ||
            !(libraries.take_small_ops || rule.is_large(*instruction))) {
          continue;
        }
        const Value replacement = rule.offer(*instruction, libraries);
        if (!replacement || (libraries.are_faster && !libraries.are_faster(*instruction))) continue;
        instruction->replace_uses_with(replacement.get());
        instruction->discard();
        has_changed = true;
      }
    }
  }
  module.remove_dead();
  return has_changed;
}

std::string dictionary_of(const std::map<std::string, Dims>& options) {
  std::vector<std::string> entries;
  for (const auto& [name, values] : options) {
    entries.push_back(concat(name, " = array<i64: ", join(values, ", "), ">"));
  }
  return concat("{", join(entries, ", "), "}");
}

Value offer(const Libraries& libraries, std::string_view routine, const Values& operands,
            const Shape& result, const std::string& options,
            std::vector<hlo::OutputAlias> aliases) {
  const Value call =
      build(operands.front(), Opcode::kCustomCall, operands,
            {.custom_call = {.target = sycl_package::kTarget,
                             .api_version = hlo::CustomCall::kTypedFfi,
                             .aliases = std::move(aliases)},
             .backend_config = concat("{options = ", options, ", routine = \"", routine, "\"}")},
            result);
  return libraries.accept(*call.get()) ? call : Value();
}

Value offer_in_any_width(const Libraries& libraries, std::string_view routine,
                         const Values& operands, const Shape& result, const std::string& options) {
  const Value call = offer(libraries, routine, operands, result, options);
  if (call || !is_narrow_float(result.dtype)) return call;
  const Value wide =
      offer(libraries, routine, operands, Shape::array(DType::kF32, result.dims), options);
  return wide ? convert(wide, result.dtype) : Value();
}

bool has_library_types(const Instruction& contraction) {
  const DType dtype = contraction.operand(0)->shape.dtype;
  const DType result = contraction.shape.dtype;
  if (dtype != contraction.operand(1)->shape.dtype) return false;
  if (is_narrow_float(dtype)) return result == dtype || result == DType::kF32;
  const DType component = component_type(dtype);
  return result == dtype && (component == DType::kF32 || component == DType::kF64);
}

}  // namespace jaxe::passes
