// The passes that turn a verified module into one that fusion accepts. Each leaves no dead code,
// keeps the metadata of what it rewrites, and does not look inside fusions.
#pragma once

#include <functional>
#include <string_view>

#include "base/target.h"
#include "compiler/hlo/module.h"
#include "compiler/passes/libraries/libraries.h"

namespace jaxe::passes {

// A custom call without operands whose result may hold anything. It needs no thunk.
constexpr std::string_view kUninitializedTarget = "AllocateBuffer";

// Promises of the front end, as frontend attributes whose value is "true". A program means the same
// without them. On a loop: no trip touches what another writes.
constexpr std::string_view kParallelAttribute = "jaxe_parallel";
// On such a loop: it is in a `shard_map`, where the partitioner changes nothing.
constexpr std::string_view kManualAttribute = "jaxe_manual";
// On a barrier: each element is overwritten before it is read.
constexpr std::string_view kOverwrittenAttribute = "jaxe_overwritten";

enum class Effort : uint8_t { kLeast, kFull };
using Observer = std::function<void(std::string_view pass, const hlo::Module&)>;

// Runs the passes from inline_calls() on in their proper order, and shows `observe` the module
// after each. With the least effort, nothing moves into or out of a loop.
void prepare_for_fusion(hlo::Module& module, const Target& target, Effort effort,
                        const Observer& observe, const Libraries& libraries = {});

// Turns into calls the fusions that `is_unfit` picks, and those that hold an op without a kernel.
void dissolve_fusions(hlo::Module& module,
                      const std::function<bool(const hlo::Instruction&)>& is_unfit);

// Removes every call, and gives each loop, conditional, fusion, scan and map computations of its
// own. Drops annotations, and the layouts that do not bind. A schedule is kept.
void inline_calls(hlo::Module& module);

// Rewrites the ops that have no kernel of their own in terms of those that do.
void expand(hlo::Module& module, const Target& target);

// Rewrites the ops with more arrays than a kernel of `target` takes. Returns whether there were
// any.
bool expand_wide_ops(hlo::Module& module, const Target& target);

// Local algebra, constant folding and common subexpressions. Afterwards no zero-size array is
// computed, or read by a computing op.
void simplify(hlo::Module& module);

// Gives the parameters and results the shapes that their buffers hold (see base/packing.h). Returns
// whether that changed any.
bool pack_ports(hlo::Module& module);

// Takes out of each loop the state and the work that it does not need. Returns whether simplify()
// may now find more to do.
bool simplify_loops(hlo::Module& module);

// Makes fusions of attention and its gradient, which never store the scores. Returns whether there
// was any.
bool fuse_attention(hlo::Module& module, const Target& target);

// Computes in loops, a slice at a time, what lies between two matmuls and is far larger than their
// other arrays. Returns whether there was any such thing.
bool tile_large_values(hlo::Module& module, const Target& target);

// Leaves uninitialised the arrays that a loop fills completely.
void skip_overwritten_fills(hlo::Module& module);

// For a module that comes from the partitioner. That turns an update of one block into an update on
// every device, where most write back what was there.
void distrust_partitioned_loops(hlo::Module& module);

// For the CPU: packs before each loop the weights that its matmuls would pack in every trip.
// Nothing may simplify the module afterwards.
void prepack_weights(hlo::Module& module, const Target& target);

// Of the loops that may run in parallel, picks those that gain by it, and says so in their
// computations' `runs_on_one_core`.
void choose_parallel_loops(hlo::Module& module, const Target& target);

void remove_barriers(hlo::Module& module);

// Raises an error that names the first op that `target` cannot run.
void check_supported(const hlo::Module& module, const Target& target);

}  // namespace jaxe::passes
