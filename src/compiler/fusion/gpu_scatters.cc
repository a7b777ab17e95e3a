#include "compiler/fusion/gpu_scatters.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"
#include "compiler/fusion/kinds.h"
#include "compiler/fusion/window_list.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::Direction;
using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

// So few windows are as soon applied one after another.
constexpr int64_t kMaxUnsortedWindows = 32;
// Of steps that wait for each other, in one launch: a quarter of a second at a microsecond each.
constexpr int64_t kMaxSerialSteps = int64_t{1} << 18;

// What the kernel needs of "sorted": windows with one destination are neighbours.
const hlo::IndexingDims kSorted{.indices_are_sorted = true};

// JAX sets the flag when each index array is sorted by itself, as in x.at[i[:, None], j], and keeps
// it when it clips the coordinates one by one. The flag also says nothing of batching dimensions,
// which set equal destinations apart unless they are the outermost.
void drop_weak_sorted_flag(hlo::IndexingDims& indexing) {
  const Dims& batching = indexing.indices_batching_dims;
  const bool batches_lead =
      std::ranges::all_of(batching, [&](int64_t dim) { return dim < std::ssize(batching); });
  if (indexing.index_map.size() > 1 || !batches_lead) indexing.indices_are_sorted = false;
}

int64_t window_count(const Instruction& scatter) {
  return product(pick(scatter.operands().back()->shape.dims, listing_dims(scatter)));
}

bool overwrites(const Instruction& scatter) {
  const hlo::Computation& combiner = *scatter.called[0];
  return combiner.parameters().size() == 2 && combiner.root() == combiner.parameters()[1];
}

bool subtracts(const Instruction& scatter) {
  const hlo::Computation& combiner = *scatter.called[0];
  return combiner.root()->opcode == Opcode::kSubtract &&
         combiner.root()->operands() == combiner.parameters();
}

Value add_negated(const Instruction& scatter) {
  const Value updates = operand_of(scatter, 2);
  return build(updates, Opcode::kScatter,
               {operand_of(scatter, 0), operand_of(scatter, 1), -updates}, scatter.attributes, {},
               {make_combiner(updates, Opcode::kAdd)});
}

Value dropped_where(Value condition, Value keys) {
  return select(condition, filled_like(keys, -1), keys);
}

Value shifted(Value keys, int64_t places) {
  return pad(keys, scalar(keys, keys.dtype(), -1), {{places, -places}});
}

// Only the last window of each run counts.
Value apply_last(const Instruction& scatter, WindowList list) {
  list.keys = dropped_where(compare(Direction::kEq, list.keys, shifted(list.keys, -1)), list.keys);
  return list.apply(scatter, operands_of(scatter, 0, 1), {.unique_indices = true});
}

// Rows that are written once, with their updates, need not be filled beforehand.
bool can_write_all_rows(const Instruction& scatter, const WindowList& list) {
  constexpr int64_t kShortestRow = 16;
  const Dims indexed = indexed_dims(scatter);
  const int64_t row = list.rows[0]->shape.element_count() / list.count();
  return scatter.shape.is_array() && scatter.operand(0)->opcode == Opcode::kBroadcast &&
         indexed == iota_dims(std::ssize(indexed)) && row >= kShortestRow &&
         row == product(std::span(scatter.shape.dims).subspan(indexed.size()));
}

// What cannot be joined takes a launch for each stretch of the list.
Value apply_in_turns(const Instruction& scatter, const WindowList& list, int64_t length,
                     const hlo::IndexingDims& promises) {
  const size_t arrays = list.rows.size();
  Values state = operands_of(scatter, 0, arrays);
  state.push_back(list.keys);
  state.insert(state.end(), list.rows.begin(), list.rows.end());
  const auto take_turn = [&](const Values& now, const std::function<Value(Value)>& cut) {
    WindowList stretch{cut(now[arrays])};
    for (size_t i = 0; i < arrays; ++i) stretch.rows.push_back(cut(now[arrays + 1 + i]));
    Values next = leaves(
        stretch.apply(scatter, {now.begin(), now.begin() + std::ssize(list.rows)}, promises));
    next.insert(next.end(), now.begin() + std::ssize(list.rows), now.end());
    return next;
  };
  const int64_t turns = (list.count() - 1) / length;
  state = hlo::for_loop(turns, state, [&](Value turn, const Values& now) {
    const Value start = convert(turn, DType::kS64) * static_cast<double>(length);
    return take_turn(now,
                     [&](Value whole) { return dynamic_slice_in_dim(whole, 0, start, length); });
  });
  state = take_turn(
      state, [&](Value whole) { return slice_in_dim(whole, 0, turns * length, list.count()); });
  state.resize(arrays);
  return array_or_tuple(state);
}

bool needs_no_preparation(const Instruction& scatter) {
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  return indexing.unique_indices || indexing.index_map.empty() || writes_all_rows(scatter) ||
         window_count(scatter) <= kMaxUnsortedWindows;
}

// Nothing if it stays as it is.
Value prepared(const Instruction& scatter, const Target& target) {
  if (needs_no_preparation(scatter) || unordered_method(scatter, target) != Unordered::kNo)
    return {};
  const int64_t count = window_count(scatter);
  if (!has_aligned_windows(scatter)) {
    // One work-group applies each in turn.
    const int64_t size = scatter.operands().back()->shape.element_count() / count;
    const int64_t length = ceil_div(kMaxSerialSteps, ceil_div(size, kUsualGroupSize));
    return count <= length ? Value() : apply_in_turns(scatter, WindowList::of(scatter), length, {});
  }
  const bool is_sorted = scatter.attributes.indexing.indices_are_sorted;
  const bool joins = joining_op(scatter).has_value();
  if (is_sorted && (joins || count <= kMaxWholeRun)) return {};
  WindowList list = WindowList::of(scatter);
  if (!is_sorted) list = list.sorted(scatter);
  if (count > kMaxWholeRun && overwrites(scatter)) return apply_last(scatter, list);
  if (count > kMaxSerialSteps && !joins)
    return apply_in_turns(scatter, list, kMaxSerialSteps, kSorted);
  const Value result = list.apply(scatter, operands_of(scatter, 0, list.rows.size()), kSorted);
  if (!is_sorted && can_write_all_rows(scatter, list))
    result->attributes.backend_config = kWritesAllRows;
  return result;
}

}  // namespace

std::optional<Opcode> joining_op(const Instruction& scatter) {
  return scatter.shape.is_array() ? simple_combiner(*scatter.called[0]) : std::nullopt;
}

Unordered unordered_method(const Instruction& scatter, const Target& target) {
  constexpr int64_t kMinUpdatesPerElement = 4;
  const std::optional<Opcode> op = joining_op(scatter);
  if (!op || needs_no_preparation(scatter)) return Unordered::kNo;
  const Shape& shape = scatter.shape;
  const int64_t elements = shape.element_count();
  const int64_t room = target.local_memory_bytes * 3 / 4;
  if (is_integer(shape.dtype) && bit_width(shape.dtype) == 32 && op != Opcode::kMultiply) {
    const int64_t updates = scatter.operands().back()->shape.element_count();
    const bool is_crowded = updates >= kMinUpdatesPerElement * elements;
    if (shape.byte_size() <= room && (is_crowded || !target.has_global_atomics))
      return Unordered::kLocalAtomics;
    return target.has_global_atomics ? Unordered::kGlobalAtomics : Unordered::kNo;
  }
  const int64_t copy_bytes = shape.byte_size() + elements * kWorkItemsPerCopy / 8;
  return window_count(scatter) > kMaxWholeRun &&
                 copy_bytes * (kUsualGroupSize / kWorkItemsPerCopy) <= room
             ? Unordered::kLocalCopies
             : Unordered::kNo;
}

void prepare_scatters_for_gpu(hlo::Computation& computation, const Target& target) {
  for (Instruction* instruction : computation.post_order()) {
    if (instruction->opcode != Opcode::kScatter) continue;
    Instruction* scatter = subtracts(*instruction) ? add_negated(*instruction).get() : instruction;
    drop_weak_sorted_flag(scatter->attributes.indexing);
    const Value replacement = prepared(*scatter, target);
    if (replacement || scatter != instruction)
      instruction->replace_uses_with(replacement ? replacement.get() : scatter);
  }
}

}  // namespace jaxe::fusion
