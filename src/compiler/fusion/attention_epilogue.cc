#include "compiler/fusion/attention_epilogue.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/fusion/attention.h"
#include "compiler/fusion/tracer.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// A kernel has a copy of it for each feature.
constexpr int kMaxEpilogueOps = 24;

Instruction* element_of(const Instruction& tuple, size_t index) {
  const auto is_it = [&](const Instruction* user) {
    return user->attributes.index == static_cast<int64_t>(index);
  };
  return std::ranges::count_if(tuple.users(), is_it) == 1
             ? *std::ranges::find_if(tuple.users(), is_it)
             : nullptr;
}

Instruction* clone_upon(const Instruction& outer, hlo::Computation& body,
                        std::unordered_map<const Instruction*, Instruction*>& clones) {
  if (const auto known = clones.find(&outer); known != clones.end()) return known->second;
  std::vector<Instruction*> operands;
  for (const Instruction* operand : outer.operands())
    operands.push_back(clone_upon(*operand, body, clones));
  return clones[&outer] = body.add_clone(outer, std::move(operands));
}

void absorb(Instruction& fusion, const Attention& attention, size_t result) {
  Instruction* product = element_of(fusion, result);
  if (product == nullptr) return;
  const Instruction* sums = attention.sums != nullptr ? element_of(fusion, 1) : nullptr;
  const auto is_product = [&](const Instruction& each) { return &each == product; };
  Instruction* last = product;
  while (last != fusion.parent()->root() && last->users().size() == 1 &&
         epilogue_source(*last->users()[0], is_product, sums) != nullptr) {
    last = last->users()[0];
  }
  if (last == product) return;
  hlo::Computation& body = *fusion.called[0];
  Instruction& root = *body.root();
  std::unordered_map<const Instruction*, Instruction*> clones{{product, root.operand(result)}};
  if (sums != nullptr) clones[sums] = root.operand(1);
  root.set_operand(result, clone_upon(*last, body, clones));
  fusion.shape.elements[result] = root.shape.elements[result] = product->shape = last->shape;
  last->replace_uses_with(product);
}

}  // namespace

const Instruction* epilogue_source(const Instruction& result,
                                   const std::function<bool(const Instruction&)>& is_product,
                                   const Instruction* sums) {
  if (!result.shape.is_array()) return nullptr;
  Tracer tracer;
  const Instruction* product = nullptr;
  Access of_product;
  std::vector<Index> of_sums;
  int ops = 0;
  bool fits = true;
  const std::function<void(const Instruction&, const Access&)> visit = [&](const Instruction& each,
                                                                           const Access& access) {
    if (&each == sums) return of_sums.push_back(access.position);
    if (is_product(each)) {
      fits &= product == nullptr && access.one_to_one;
      product = &each;
      of_product = access;
      return;
    }
    const bool is_scalar_constant = each.opcode == Opcode::kConstant && each.shape.is_array() &&
                                    each.shape.element_count() == 1;
    fits &= ++ops <= kMaxEpilogueOps &&
            (is_scalar_constant || is_view(each) || is_elementwise(each.opcode));
    if (fits && !is_scalar_constant) tracer.trace(each, access, visit);
  };
  if (is_product(result)) return &result;
  if (!is_one_to_one(result)) return nullptr;
  visit(result, tracer.start(result));
  if (!fits || product == nullptr) return nullptr;
  const Index own = of_product.index[0] * product->shape.dims[2] + of_product.index[2];
  return std::ranges::count(of_sums, own) == std::ssize(of_sums) ? product : nullptr;
}

void absorb_attention_epilogues(hlo::Computation& computation) {
  for (Instruction* each : computation.post_order()) {
    const auto takes_element = [](const Instruction* user) {
      return user->opcode == Opcode::kGetTupleElement;
    };
    if (each->opcode != Opcode::kFusion || !hlo::is_attention_fusion(*each) ||
        each == computation.root() || !std::ranges::all_of(each->users(), takes_element)) {
      continue;
    }
    const Attention attention = analyze_attention(*each->called[0]).value();
    for (const Attention::Product& product : attention.products) {
      if (product.dot == each->called[0]->root()->operand(product.result))
        absorb(*each, attention, product.result);
    }
  }
  computation.remove_dead();
}

}  // namespace jaxe::fusion
