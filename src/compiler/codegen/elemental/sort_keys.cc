#include "compiler/codegen/elemental/sort_keys.h"

#include <algorithm>
#include <bit>
#include <set>

#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/hlo/literal.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {
namespace {

using hlo::Instruction;
using Pairs = std::set<std::pair<const Instruction*, const Instruction*>>;

// Whether `right` does to the odd parameters what `left` does to the even ones.
bool are_mirrored(const Instruction& left, const Instruction& right, Pairs& checked) {
  if (!checked.emplace(&left, &right).second) return true;
  if (left.opcode != right.opcode || left.shape != right.shape || !left.called.empty())
    return false;
  if (left.opcode == hlo::Opcode::kParameter) {
    return left.attributes.index % 2 == 0 && right.attributes.index == left.attributes.index + 1;
  }
  if (left.attributes != right.attributes || left.operands().size() != right.operands().size())
    return false;
  for (size_t i = 0; i < left.operands().size(); ++i) {
    if (!are_mirrored(*left.operand(i), *right.operand(i), checked)) return false;
  }
  return true;
}

}  // namespace

std::optional<SortKeys> SortKeys::of(const hlo::Computation& comparator) {
  const Instruction& root = *comparator.root();
  if (root.opcode != hlo::Opcode::kCompare) return std::nullopt;
  const hlo::Direction direction = root.attributes.direction;
  const DType dtype = root.operand(0)->shape.dtype;
  const bool is_total = is_float(dtype) ? root.attributes.total_order : !is_complex(dtype);
  Pairs checked;
  if (!is_total || (direction != hlo::Direction::kLt && direction != hlo::Direction::kGt) ||
      !are_mirrored(*root.operand(0), *root.operand(1), checked)) {
    return std::nullopt;
  }
  return SortKeys(comparator);
}

DType SortKeys::dtype() const {
  return kernel::bits_type(comparator_->root()->operand(0)->shape.dtype);
}

int SortKeys::varying_bits() const {
  const Instruction& key = *comparator_->root()->operand(0);
  if (key.opcode != hlo::Opcode::kAnd || key.operand(1)->opcode != hlo::Opcode::kConstant ||
      bit_width(key.shape.dtype) < 8) {
    return bit_width(dtype());
  }
  const uint64_t mask = hlo::read_bits(key.operand(1)->attributes.literal, key.shape.dtype, 0);
  return std::clamp(static_cast<int>(std::bit_width(mask)), 1, bit_width(dtype()));
}

Value SortKeys::key(const Numbers& elements) const {
  Elemental values(elements[0].value.builder());
  for (size_t i = 0; i < elements.size(); ++i)
    values.bind(*comparator_->parameters()[2 * i], Numbers{elements[i]});
  const Instruction& root = *comparator_->root();
  const Value key = sort_key(values.at(*root.operand(0), {}));
  return root.attributes.direction == hlo::Direction::kLt ? key : ~key;
}

}  // namespace jaxe::codegen
