// jaxlib's LAPACK calls as oneMKL's, which leave the matrices on the device.
#include <algorithm>

#include "compiler/passes/layouts.h"
#include "compiler/passes/libraries/rules.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// Below this, our own kernels or a trip to the host cost less than a library's many launches.
constexpr int64_t kFewestElements = int64_t{256} * 256;

struct Factorisation {
  std::string_view name;  // LAPACK's, without the letter for the type
  std::string_view routine;
  bool takes_batches;  // or else one matrix at a time
};

constexpr Factorisation kFactorisations[] = {
    {"geqrf", "geqrf", true}, {"gesdd", "gesvd", false}, {"gesvd", "gesvd", false},
    {"getrf", "getrf", true}, {"heevd", "syevd", false}, {"orgqr", "orgqr", true},
    {"potrf", "potrf", true}, {"syevd", "syevd", false}, {"trsm", "trsm", true},
    {"ungqr", "orgqr", true},
};

const Factorisation* factorisation_in(const Instruction& call) {
  const auto* found =
      std::ranges::find(kFactorisations, lapack_routine(call), &Factorisation::name);
  return found == std::end(kFactorisations) ? nullptr : found;
}

}  // namespace

bool is_large_factorisation(const Instruction& call) {
  const Factorisation* factorisation = factorisation_in(call);
  if (!factorisation) return false;
  return std::any_of(call.operands().begin(), call.operands().end(), [&](const Instruction* each) {
    std::span<const int64_t> dims = each->shape.dims;
    if (!factorisation->takes_batches) dims = dims.last(std::min<size_t>(dims.size(), 2));
    return product(dims) >= kFewestElements;
  });
}

Value offer_factorisation(Instruction& call, const Libraries& libraries) {
  const Factorisation* factorisation = factorisation_in(call);
  if (!factorisation) return {};
  Shape result = call.shape;
  forget_layouts(result);
  const bool has_pivots = factorisation->routine == "getrf" && result.elements.size() == 3;
  if (has_pivots) result.elements[1].dtype = DType::kS64;
  Values operands = operands_of(call);
  const std::vector<Shape>& layouts = call.attributes.custom_call.operand_layouts;
  for (size_t i = 0; i < layouts.size(); ++i) operands[i] = into_layout(operands[i], layouts[i]);
  const std::string& options = call.attributes.backend_config;
  const Value made = offer(libraries, factorisation->routine, operands, result,
                           options.empty() ? "{}" : options, call.attributes.custom_call.aliases);
  if (!made) return made;
  Values parts = leaves(made);
  Shape plain = call.shape;
  const std::vector<Shape> shapes = plain.leaves();
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = out_of_layout(convert(parts[i], shapes[i].dtype), shapes[i]);
  forget_layouts(plain);
  return assemble(made, plain, parts);
}

Value offer_larger_factorisation(Instruction& call, const Libraries& libraries) {
  if (!factorisation_in(call)) return {};
  const Value matrices = operand_of(call, 0);
  return std::max(matrices.size(-1), matrices.size(-2)) > kLargestSmallSide
             ? offer_factorisation(call, libraries)
             : Value();
}

}  // namespace jaxe::passes
