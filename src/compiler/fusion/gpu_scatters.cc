#include "compiler/fusion/gpu_scatters.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/target.h"
#include "compiler/fusion/indexing.h"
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
// Even if they all meet, these take about as long as the launches that would share them out.
constexpr int64_t kMaxWholeRun = 4096;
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

bool overwrites(const Instruction& scatter) {
  const hlo::Computation& combiner = *scatter.called[0];
  return combiner.parameters().size() == 2 && combiner.root() == combiner.parameters()[1];
}

// The op that joins several updates into one with the same effect.
std::optional<Opcode> joining_op(const Instruction& scatter) {
  const hlo::Computation& combiner = *scatter.called[0];
  const Instruction& root = *combiner.root();
  const bool subtracts =
      root.opcode == Opcode::kSubtract && root.operands() == combiner.parameters();
  return subtracts ? Opcode::kAdd : simple_combiner(combiner);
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

// The list is cut into about as many pieces as each has windows. Where a run goes on from the piece
// before, its windows are joined into one, which a second scatter applies.
Value apply_in_pieces(const Instruction& scatter, const WindowList& list, Opcode op) {
  const int64_t count = list.count();
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(count))));
  const int64_t pieces = ceil_div(count, length);
  const Value keys = list.keys;
  const Value rows = list.rows[0];
  const Value before = slice_in_dim(shifted(keys, 1), 0, 0, count, length);
  const Value spread = slice_in_dim(
      reshape(broadcast(before, {pieces, length}, {0}), {pieces * length}), 0, 0, count);
  const Value goes_on = compare(Direction::kEq, keys, spread) & compare(Direction::kGe, keys, 0);

  Dims dims = rows.dims();
  dims[0] = pieces;
  const Value identity =
      constant(rows, Shape::array(rows.dtype()), *hlo::identity_of(op, rows.dtype()));
  const Value piece = iota(keys, keys.dtype(), {count}, 0) / static_cast<double>(length);
  const hlo::IndexingDims by_piece{.window_dims = other_dims(rows.rank(), Dims{0}),
                                   .collapsed_dims = {0},
                                   .index_map = {0},
                                   .index_vector_dim = 1,
                                   .indices_are_sorted = true};
  const Value joined_rows =
      build(keys, Opcode::kScatter,
            {broadcast(identity, dims), select(goes_on, piece, filled_like(piece, -1)), rows},
            {.indexing = by_piece}, {}, {make_combiner(rows, op)});
  const Value joined_keys = dropped_where(
      compare(Direction::kNe, before, slice_in_dim(keys, 0, 0, count, length)), before);

  const Value beginnings = WindowList{dropped_where(goes_on, keys), list.rows}.apply(
      scatter, operands_of(scatter, 0, 1), kSorted);
  return WindowList{joined_keys, {joined_rows}}.apply(scatter, {beginnings}, kSorted);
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

// Nothing if it stays as it is.
Value prepared(const Instruction& scatter) {
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  const Shape& updates = scatter.operands().back()->shape;
  const int64_t count = product(pick(updates.dims, listing_dims(scatter)));
  if (indexing.unique_indices || indexing.index_map.empty() || count <= kMaxUnsortedWindows)
    return {};
  if (!has_aligned_windows(scatter)) {
    // One work-group applies each in turn.
    const int64_t length =
        ceil_div(kMaxSerialSteps, ceil_div(updates.element_count() / count, kUsualGroupSize));
    return count <= length ? Value() : apply_in_turns(scatter, WindowList::of(scatter), length, {});
  }
  if (indexing.indices_are_sorted && count <= kMaxWholeRun) return {};
  WindowList list = WindowList::of(scatter);
  if (!indexing.indices_are_sorted) list = list.sorted();
  if (count > kMaxWholeRun) {
    if (overwrites(scatter)) return apply_last(scatter, list);
    const std::optional<Opcode> op = joining_op(scatter);
    if (op && hlo::identity_of(*op, updates.dtype)) return apply_in_pieces(scatter, list, *op);
  }
  if (count > kMaxSerialSteps) return apply_in_turns(scatter, list, kMaxSerialSteps, kSorted);
  return list.apply(scatter, operands_of(scatter, 0, list.rows.size()), kSorted);
}

}  // namespace

void prepare_scatters_for_gpu(hlo::Computation& computation) {
  for (Instruction* instruction : computation.post_order()) {
    if (instruction->opcode != Opcode::kScatter) continue;
    drop_weak_sorted_flag(instruction->attributes.indexing);
    if (const Value replacement = prepared(*instruction))
      instruction->replace_uses_with(replacement.get());
  }
}

}  // namespace jaxe::fusion
