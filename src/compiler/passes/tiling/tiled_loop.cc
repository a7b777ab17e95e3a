#include "compiler/passes/tiling/tiled_loop.h"

#include <algorithm>

namespace jaxe::passes {
namespace {

// Each op on the way from one sink to another is planned by a call.
constexpr size_t kMaxParts = 500;

// A sum over the slices is rounded only once.
Shape state_of(const Instruction& sink, const Split& split) {
  const bool widens = split.dim == kWhole && bit_width(sink.shape.dtype) < 32;
  return Shape::array(widens ? DType::kF32 : sink.shape.dtype, sink.shape.dims);
}

Shape sliced(Shape shape, int64_t dim, int64_t size) {
  if (dim != kWhole) shape.dims[dim] = size;
  return shape;
}

}  // namespace

TiledLoop::TiledLoop(Computation& computation, const Region& region, int64_t length)
    : region_(region),
      generated_(computation),
      length_(length),
      follows_sink_(computation.id_bound()) {
  for (Instruction* each : computation.post_order()) {
    follows_sink_[each->id()] = std::ranges::any_of(
        each->operands(), [&](const Instruction* operand) { return follows_sink_[operand->id()]; });
    const auto sink = region.sinks.find(each);
    if (sink == region.sinks.end()) continue;
    const std::map<Part, Recipe> before = recipes_;
    if (!plan_operands(*each, sink->second.operand_dims)) {
      recipes_ = before;
      continue;
    }
    if (sink->second.dim != kWhole)
      recipes_[{each->id(), sink->second.dim}] = {each, sink->second.operand_dims};
    sinks_.push_back(each);
    follows_sink_[each->id()] = true;
  }
  for (const auto& [part, recipe] : recipes_) {
    if (!recipe.operand_dims && (inputs_.empty() || inputs_.back() != recipe.instruction))
      inputs_.push_back(recipe.instruction);
  }
}

bool TiledLoop::plan(Instruction& instruction, int64_t dim) {
  const auto [entry, is_new] = recipes_.try_emplace({instruction.id(), dim}, Recipe{&instruction});
  if (!is_new) return true;
  if (recipes_.size() > kMaxParts) return false;
  std::optional<Dims>& operand_dims = entry->second.operand_dims;
  const bool follows_sink = follows_sink_[instruction.id()];
  if (const auto large = region_.large.find(&instruction); large != region_.large.end()) {
    if (large->second.dim != dim) return false;
    operand_dims = large->second.operand_dims;
  } else if (!follows_sink && !generated_.contains(instruction)) {
    return true;
  } else if (instruction.opcode == Opcode::kDot || region_.sinks.contains(&instruction)) {
    return false;
  } else if (dim == kWhole) {
    if (follows_sink) return false;
    operand_dims = Dims(instruction.operands().size(), kWhole);
  } else {
    const std::vector<Split> splits = splits_of(instruction);
    const auto split = std::ranges::find(splits, dim, &Split::dim);
    if (split == splits.end()) return !follows_sink;
    operand_dims = split->operand_dims;
  }
  return plan_operands(instruction, *operand_dims);
}

bool TiledLoop::plan_operands(const Instruction& instruction, const Dims& dims) {
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!plan(*instruction.operand(i), dims[i])) return false;
  }
  return true;
}

Values TiledLoop::step(Values state, Value start, int64_t size) const {
  std::map<Part, Value> parts;
  std::function<Value(const Instruction&, int64_t)> part_of;
  const auto compute = [&](const Instruction& each, const Dims& dims, const Shape& shape) {
    Values operands;
    for (size_t i = 0; i < dims.size(); ++i) operands.push_back(part_of(*each.operand(i), dims[i]));
    return hlo::build({start.get(), &each}, each.opcode, operands, each.attributes, shape,
                      each.called);
  };
  part_of = [&](const Instruction& each, int64_t dim) {
    Value& part = parts[{each.id(), dim}];
    if (part) return part;
    if (const std::optional<Dims>& dims = recipes_.at({each.id(), dim}).operand_dims)
      return part = compute(each, *dims, sliced(each.shape, dim, size));
    const Value whole =
        state[sinks_.size() + (std::ranges::find(inputs_, &each) - inputs_.begin())];
    return part = dim == kWhole ? whole : dynamic_slice_in_dim(whole, dim, start, size);
  };
  for (size_t i = 0; i < sinks_.size(); ++i) {
    const Instruction& sink = *sinks_[i];
    const Split& split = region_.sinks.at(&sink);
    const Value before(state[i].get(), &sink);
    state[i] = split.dim == kWhole
                   ? before + compute(sink, split.operand_dims, before->shape)
                   : dynamic_update_in_dim(before, part_of(sink, split.dim), split.dim, start);
  }
  return state;
}

Computation& TiledLoop::build(int64_t slice_size) {
  Values state;
  for (Instruction* sink : sinks_)
    state.push_back(hlo::filled(sink, state_of(*sink, region_.sinks.at(sink)), 0));
  state.insert(state.end(), inputs_.begin(), inputs_.end());
  const int64_t count = length_ / slice_size;
  Computation* body = nullptr;
  Values last = for_loop(count, state, [&](Value number, const Values& now) {
    body = number->parent();
    return step(now, number * static_cast<double>(slice_size), slice_size);
  });
  if (const int64_t rest = length_ % slice_size; rest > 0) {
    std::ranges::copy(inputs_, last.begin() + std::ssize(sinks_));
    last = step(last, scalar(last[0], DType::kS32, static_cast<double>(length_ - rest)), rest);
  }
  for (size_t i = 0; i < sinks_.size(); ++i)
    sinks_[i]->replace_uses_with(convert(last[i], sinks_[i]->shape.dtype).get());
  return *body;
}

}  // namespace jaxe::passes
