// Gives each array of a scheduled computation a place, and adds the copies that this makes
// necessary.
//
// Each computation is planned on its own terms. It leaves its results in memory that its caller
// names, writes no parameter except those that share memory with a result, and keeps the rest in
// an arena. The arena of a loop or a conditional is the scratch memory of its step in the caller.
// An array that is offloaded has host memory of its own instead.
#pragma once

#include <optional>
#include <vector>

#include "compiler/buffers/dataflow.h"

namespace jaxe::compiler {

struct Place {
  enum class Kind : uint8_t { kNowhere, kParameter, kResult, kConstant, kArena, kHost };

  Kind kind = Kind::kNowhere;  // for an array of no bytes
  // The number of a parameter, a result or an array on the host, or an offset in the arena.
  int64_t position = 0;
  int64_t bytes = 0;
  const hlo::Instruction* constant = nullptr;
};

struct MemoryPlan;

struct Step {
  const hlo::Instruction* instruction = nullptr;  // for a copy, the one that it serves
  bool is_copy = false;
  std::vector<ArrayId> inputs;
  std::vector<ArrayId> outputs;
  ArrayId scratch = kNone;
  // For each computation that it calls. A loop that is double-buffered has a third, for its body
  // again.
  std::vector<MemoryPlan> callees;
  // For a loop that is double-buffered: the entry of the state in whose place each entry is left by
  // that third plan, or kNone for a spare place. A second run of it brings each back.
  std::vector<int> second_buffers;
  // A loop's scratch memory holds the predicate, then the spare places, and then the arena.
  std::vector<int64_t> spare_offsets;
  int64_t arena_offset = 0;
  // A parallel loop's is so many equal shares, each with a counter, a predicate and an arena.
  int64_t shares = 0;
  // An exchange that overlaps other steps has two: this one, and a later one with no arrays.
  bool is_start = false;
  bool is_end = false;
};

struct MemoryPlan {
  std::vector<Step> steps;
  std::vector<Place> places;  // by array: those of the dataflow, then copies and scratch memory
  int64_t arena_bytes = 0;
  std::vector<int> copied_results;  // those that cannot be computed where they belong, ascending
  std::vector<int> host_results;    // those that the caller should keep in host memory
};

// Empty if the loop must run its condition.
std::optional<int64_t> known_trip_count(const hlo::Instruction& loop);

// The plan of the entry, in which each result shares memory with its donor.
MemoryPlan plan_memory(const hlo::Module& module, const ModuleDataflow& flows, Backend& backend);

}  // namespace jaxe::compiler
