// Rules for dots, and for the other ops that combine elements along a dimension.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/hlo/inference.h"
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

// One operand of a dot, with its dimension numbers.
struct Side {
  Value value;
  Dims contracting;
  Dims batch;

  Dims free() const { return hlo::free_dims(value->shape, contracting, batch); }
};

std::pair<Side, Side> sides_of(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  return {{operand_of(dot, 0), dims.lhs_contracting, dims.lhs_batch},
          {operand_of(dot, 1), dims.rhs_contracting, dims.rhs_batch}};
}

Value dot_like(const Instruction& original, const Side& lhs, const Side& rhs) {
  hlo::Attributes attributes = original.attributes;
  attributes.dot = {lhs.contracting, rhs.contracting, lhs.batch, rhs.batch};
  return build(lhs.value, Opcode::kDot, {lhs.value, rhs.value}, attributes, original.shape);
}

// Lays a side out along the result's dimensions, its free ones from `first_free` on.
Value spread(const Side& side, const Shape& result, int64_t first_free) {
  const Dims kept = joined(side.batch, side.free());
  Dims places = iota_dims(std::ssize(kept));
  for (size_t i = side.batch.size(); i < places.size(); ++i) places[i] = first_free++;
  const Value ordered =
      transpose(convert(side.value, result.dtype), joined(kept, side.contracting));
  return broadcast(reshape(ordered, pick(result.dims, places)), result.dims, places);
}

// Succeeds where the transpose keeps the free dimensions in order.
bool absorb_transpose(Side& side) {
  if (side.value->opcode != Opcode::kTranspose) return false;
  const Dims& order = side.value->attributes.dimensions;
  const Dims free = pick(order, side.free());
  if (!std::is_sorted(free.begin(), free.end())) return false;
  side = {{side.value->operand(0), side.value.origin()},
          pick(order, side.contracting),
          pick(order, side.batch)};
  return true;
}

Value simplify_dot(Instruction& instruction) {
  auto [lhs, rhs] = sides_of(instruction);
  const Shape& result = instruction.shape;
  const bool narrows = std::max(bit_width(lhs.value.dtype()), bit_width(rhs.value.dtype())) >
                       bit_width(result.dtype);
  // Like XLA, this keeps the sign of a zero product, which a sum from +0 would lose.
  if (product(pick(lhs.value.dims(), lhs.contracting)) == 1 && !narrows) {
    const int64_t batch_rank = std::ssize(lhs.batch);
    // A narrow float may lack the range or the digits of another type that is no wider.
    const bool rounds_once =
        is_float(result.dtype) && bit_width(result.dtype) < 32 &&
        (lhs.value.dtype() != result.dtype || rhs.value.dtype() != result.dtype);
    const Shape products = Shape::array(rounds_once ? DType::kF32 : result.dtype, result.dims);
    const Value left = spread(lhs, products, batch_rank);
    const Value right = spread(rhs, products, batch_rank + std::ssize(lhs.free()));
    return convert(result.dtype == DType::kPred ? left & right : left * right, result.dtype);
  }
  const bool has_changed = absorb_transpose(lhs) || absorb_transpose(rhs);
  return has_changed ? dot_like(instruction, lhs, rhs) : Value();
}

// Whether the permutation only swaps the dot's two sets of free dimensions.
bool swaps_sides(const Instruction& dot, const Dims& permutation) {
  const Side lhs = sides_of(dot).first;
  Dims swapped = iota_dims(dot.shape.rank());
  const auto first_free = swapped.begin() + std::ssize(lhs.batch);
  std::rotate(first_free, first_free + std::ssize(lhs.free()), swapped.end());
  return swapped == permutation;
}

Value with_swapped_sides(const Instruction& dot) {
  const auto [lhs, rhs] = sides_of(dot);
  const Value result = dot_like(dot, rhs, lhs);
  Dims& precisions = result->attributes.precision.operands;
  std::reverse(precisions.begin(), precisions.end());
  return result;
}

// The dots and elementwise ops that serve only this transpose, if they can all be computed
// transposed at no cost, because they read nothing else but broadcasts and other transposes.
std::unordered_set<const Instruction*> transposable_region(const Instruction& transpose) {
  constexpr size_t kLargestRegion = 64;
  std::unordered_set<const Instruction*> region = {&transpose};
  std::vector<const Instruction*> pending = {transpose.operand(0)};
  bool has_dot = false;
  while (!pending.empty()) {
    const Instruction* each = pending.back();
    pending.pop_back();
    if (each->opcode == Opcode::kBroadcast || each->opcode == Opcode::kTranspose ||
        !region.insert(each).second)
      continue;
    if (each->opcode == Opcode::kDot && swaps_sides(*each, transpose.attributes.dimensions)) {
      has_dot = true;
    } else if (hlo::is_elementwise(each->opcode) && region.size() < kLargestRegion) {
      pending.insert(pending.end(), each->operands().begin(), each->operands().end());
    } else {
      return {};
    }
  }
  const auto is_inside = [&](const Instruction* each) { return region.contains(each); };
  const auto is_private = [&](const Instruction* each) {
    return each == &transpose ||
           (each != each->parent()->root() &&
            std::all_of(each->users().begin(), each->users().end(), is_inside));
  };
  if (!has_dot || !std::all_of(region.begin(), region.end(), is_private)) return {};
  return region;
}

Value transpose_into_dots(Instruction& instruction) {
  const std::unordered_set<const Instruction*> region = transposable_region(instruction);
  if (region.empty()) return {};
  std::unordered_map<const Instruction*, Value> clones;
  const std::function<Value(Instruction*)> clone_of = [&](Instruction* each) {
    if (const auto known = clones.find(each); known != clones.end()) return known->second;
    if (!region.contains(each))
      return clones[each] = hlo::transpose(each, instruction.attributes.dimensions);
    if (each->opcode == Opcode::kDot) return clones[each] = with_swapped_sides(*each);
    Values operands;
    for (Instruction* operand : each->operands()) operands.push_back(clone_of(operand));
    return clones[each] = rebuild(*each, operands);
  };
  return clone_of(instruction.operand(0));
}

// Reducing one element only combines it with the initial value.
Value reduce_single_element(Instruction& instruction) {
  const size_t count = instruction.operands().size() / 2;
  const Dims& input = instruction.operand(0)->shape.dims;
  if (product(pick(input, instruction.attributes.dimensions)) != 1 ||
      !is_elementwise(*instruction.called[0])) {
    return {};
  }
  const Dims dims = instruction.shape.leaves().front().dims;
  Values arguments;
  for (const Value initial : operands_of(instruction, count))
    arguments.push_back(broadcast(initial, dims));
  for (const Value array : operands_of(instruction, 0, count))
    arguments.push_back(reshape(array, dims));
  return array_or_tuple(apply_elementwise(*instruction.called[0], arguments));
}

}  // namespace

Value simplify_contraction(Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kDot:
      return simplify_dot(instruction);
    case Opcode::kTranspose:
      return transpose_into_dots(instruction);
    case Opcode::kReduce:
      return reduce_single_element(instruction);
    case Opcode::kSort:
      if (instruction.operand(0)->shape.dims[instruction.attributes.dimensions[0]] > 1) return {};
      return array_or_tuple(operands_of(instruction));
    default:
      return {};
  }
}

}  // namespace jaxe::passes
