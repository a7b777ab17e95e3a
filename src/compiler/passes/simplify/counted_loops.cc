// What can be saved in loops whose trip count is known.
#include <algorithm>

#include "compiler/hlo/trip_count.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/simplify/loop.h"

namespace jaxe::passes {
namespace {

constexpr int kDeepestIndex = 8;

// The first and the last value of a scalar that moves by the same amount in each iteration.
struct Sweep {
  double first = 0;
  double last = 0;
};

std::optional<Sweep> sweep_of(Instruction* index, const hlo::Counter& counter, int depth);

// JAX wraps negative indices with a select.
std::optional<Sweep> sweep_of_select(Instruction* select, const hlo::Counter& counter, int depth) {
  const Instruction& test = *select->operand(0);
  if (test.opcode != Opcode::kCompare || test.attributes.direction != Direction::kLt ||
      test.operand(0) != select->operand(2) || splat_value(test.operand(1)) != 0.0) {
    return std::nullopt;
  }
  return sweep_of(select->operand(2), counter, depth + 1);
}

std::optional<Sweep> unchecked_sweep_of(Instruction* index, const hlo::Counter& counter,
                                        int depth) {
  if (const std::optional<double> value = splat_value(index)) return Sweep{*value, *value};
  if (entry_read_by(*index) == counter.index) {
    return Sweep{static_cast<double>(counter.first),
                 static_cast<double>(counter.first + (counter.trip_count - 1) * counter.step)};
  }
  if (index->opcode == Opcode::kSelect) return sweep_of_select(index, counter, depth);
  if (index->opcode != Opcode::kAdd && index->opcode != Opcode::kSubtract) return std::nullopt;
  const std::optional<Sweep> a = sweep_of(index->operand(0), counter, depth + 1);
  const std::optional<Sweep> b = sweep_of(index->operand(1), counter, depth + 1);
  if (!a || !b) return std::nullopt;
  const double sign = index->opcode == Opcode::kAdd ? 1 : -1;
  return Sweep{a->first + sign * b->first, a->last + sign * b->last};
}

// Only for values that are never negative, and too small to wrap.
std::optional<Sweep> sweep_of(Instruction* index, const hlo::Counter& counter, int depth) {
  if (depth > kDeepestIndex || bit_width(index->shape.dtype) < 32) return std::nullopt;
  const std::optional<Sweep> sweep = unchecked_sweep_of(index, counter, depth);
  if (!sweep || std::min(sweep->first, sweep->last) < 0 ||
      std::max(sweep->first, sweep->last) > INT32_MAX) {
    return std::nullopt;
  }
  return sweep;
}

// Whether the loop writes each row of the entry in turn, and does nothing else with it.
bool is_filled_by_rows(const Loop& loop, size_t i, const hlo::Counter& counter) {
  const Instruction& update = *loop.next(i);
  const Loop::Entry& entry = loop.entry(i);
  if (update.opcode != Opcode::kDynamicUpdateSlice || update.operand(0) != entry.in_body ||
      entry.in_body->users().size() != 1 || update.users().size() != 1 ||
      !is_unused(*entry.in_condition) ||
      std::count(loop.body().root()->operands().begin(), loop.body().root()->operands().end(),
                 &update) != 1) {
    return false;
  }
  Dims row = update.shape.dims;
  if (row.empty() || row[0] != counter.trip_count) return false;
  row[0] = 1;
  const std::optional<Sweep> sweep = sweep_of(update.operand(2), counter, 0);
  return update.operand(1)->shape.dims == row && sweep &&
         std::min(sweep->first, sweep->last) == 0 &&
         std::max(sweep->first, sweep->last) == static_cast<double>(counter.trip_count - 1);
}

}  // namespace

void skip_overwritten_fills(Module& module) {
  for (Instruction* instruction : loops_of(module)) {
    const Loop loop(*instruction);
    const std::optional<hlo::Counter> counter = hlo::find_counter(*instruction);
    for (size_t i = 0; counter && counter->trip_count > 1 && i < loop.size(); ++i) {
      if (!is_filled_by_rows(loop, i, *counter)) continue;
      const Value empty = uninitialized(instruction, loop.initial(i)->shape);
      instruction->operand(0)->set_operand(i, empty.get());
    }
  }
  module.remove_dead();
}

}  // namespace jaxe::passes
