#include "compiler/codegen/fusion_context.h"

#include <unordered_set>

namespace jaxe::codegen {
namespace {

using hlo::Instruction;

// Every path of one-to-one users gives the same index.
std::optional<Indices> follow(const Instruction& instruction, const Indices& index,
                              const Instruction& goal,
                              std::unordered_set<const Instruction*>& seen) {
  if (&instruction == &goal) return index;
  for (const Instruction* user : instruction.users()) {
    if (!fusion::is_one_to_one(*user) || !seen.insert(user).second) continue;
    if (auto found = follow(*user, fusion::result_index(*user, index), goal, seen)) return found;
  }
  return std::nullopt;
}

Indices root_index(const FusionContext& context, const Indices& index) {
  const Indices own =
      delinearize(linearize(index, context.analysis.space), fusion::result_dims(context.hero()));
  return index_after(context.hero(), own, *context.analysis.computation->root());
}

}  // namespace

Indices index_after(const Instruction& instruction, const Indices& index, const Instruction& user) {
  std::unordered_set<const Instruction*> seen;
  return follow(instruction, index, user, seen).value();
}

Indices Box::at(Indices offset) const {
  for (size_t dim = 0; dim < offset.size(); ++dim) offset[dim] = offset[dim] + origin[dim];
  return offset;
}

Array Scratch::allocate(Builder& builder, DType dtype, int64_t count) {
  sizes_.push_back(count * byte_width(dtype));
  return Array::parameter(builder, dtype, count);
}

Array Scratch::constant(Builder& builder, DType dtype, std::string bytes) {
  const int64_t count = std::ssize(constants_.emplace_back(std::move(bytes))) / byte_width(dtype);
  return Array::parameter(builder, dtype, count);
}

void FusionContext::parallel_for(int64_t count, const Builder::LoopBody& body) const {
  if (shares_tasks) return builder.task_loop(count, body);
  builder.loop(count, body);
}

Index FusionContext::result_position(const Indices& index) const {
  return resolve(fusion::position_in(*analysis.computation->root(), root_index(*this, index)));
}

void FusionContext::emit_epilogue(const std::vector<Indices>& indices,
                                  const std::vector<Numbers>& results, const Tail& tail) const {
  const Instruction& root = *analysis.computation->root();
  Indices positions;
  std::vector<Numbers> stored(outputs.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    const Indices index = root_index(*this, indices[i]);
    Numbers numbers = results[i];
    if (&hero() != &root) {
      values.bind(hero(), numbers);
      numbers = values.all_at(root, index);
    }
    positions.push_back(fusion::position_in(root, index));
    for (size_t output = 0; output < outputs.size(); ++output)
      stored[output].push_back(numbers[output]);
  }

  bool are_neighbours = true;
  for (size_t i = 1; i < positions.size(); ++i)
    are_neighbours &= positions[i] == positions[i - 1] + 1;
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (are_neighbours) {
      outputs[output].store_interleaved(positions[0], stored[output], tail);
      continue;
    }
    for (size_t i = 0; i < positions.size(); ++i)
      outputs[output].store(positions[i], stored[output][i], tail);
  }
}

void FusionContext::compute(const std::vector<Indices>& indices, const Tail& tail) const {
  std::vector<Numbers> results;
  for (const Indices& index : indices) results.push_back(values.all_at(hero(), index));
  emit_epilogue(indices, results, tail);
}

void FusionContext::update(const Indices& index, const Tail& tail) const {
  const Indices destination = fusion::update_destination(hero(), index, values.start_reader());
  outputs[0].store(fusion::position_in(hero(), destination), values.at(*hero().operand(1), index),
                   tail);
}

size_t FusionContext::cheapest(size_t count, const std::function<void(size_t)>& emit) const {
  size_t best = 0;
  double min_cycles = 0;
  for (size_t candidate = 0; count > 1 && candidate < count; ++candidate) {
    // Earlier candidates are the plainer ones, so a later one must be clearly better.
    constexpr double kMargin = 0.95;
    const double cycles = builder.trial([&] { emit(candidate); });
    if (candidate == 0 || cycles < min_cycles * kMargin) {
      best = candidate;
      min_cycles = cycles;
    }
  }
  return best;
}

}  // namespace jaxe::codegen
