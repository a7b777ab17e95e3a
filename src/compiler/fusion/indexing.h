// Which elements of its operands an element of an HLO result is made from. Fusion uses this to see
// what a kernel would read, and the emitters to read it.
#pragma once

#include <functional>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/kernel/index.h"

namespace jaxe::fusion {

using kernel::Index;
using kernel::Indices;

// Supplies the run-time integer `source[at]`, clamped to [0, limit].
using StartReader =
    std::function<Index(const hlo::Instruction& source, const Indices& at, int64_t limit)>;

// The same elements in the same order.
bool is_reshape(const hlo::Instruction& instruction);
// Each element is one of the first operand's, at a place that is known without reading data.
bool is_view(const hlo::Instruction& instruction);
// A reshape, a transpose, an elementwise op or the tuple of a fusion's outputs: each element of an
// operand makes one of the result.
bool is_one_to_one(const hlo::Instruction& instruction);

// A slice, a dynamic slice or a gather.
bool takes_piece(const hlo::Instruction& instruction);
// The dimensions of a gather's or scatter's operand along which a window lies, in order.
Dims spanned_dims(const hlo::IndexingDims& indexing, int64_t operand_rank);
// Whether any two windows of a scatter either coincide or are disjoint.
bool has_aligned_windows(const hlo::Instruction& scatter);

// The last dimension that is longer than 1, or -1.
int64_t innermost_dim(const Dims& dims);
// The dimensions of an array, or of each array in a flat tuple.
const Dims& result_dims(const hlo::Instruction& instruction);
Index position_in(const hlo::Instruction& instruction, const Indices& at);

// For views, dynamic-slice and gather: the index into the first operand.
Indices source_index(const hlo::Instruction& instruction, const Indices& at,
                     const StartReader& read_start);
// The inverse, for an instruction that is one-to-one.
Indices result_index(const hlo::Instruction& instruction, const Indices& source);

// For dynamic-update-slice and scatter: the update's dimensions, and where its element `at` goes.
const Dims& update_dims(const hlo::Instruction& instruction);
Indices update_destination(const hlo::Instruction& instruction, const Indices& at,
                           const StartReader& read_start);

// An index that means something only where each value lies in its range.
struct Guarded {
  struct Constraint {
    Index value;
    kernel::Range range;
  };

  Indices index;
  std::vector<Constraint> constraints;
};

Guarded pad_source(const hlo::Instruction& pad, const Indices& at);
// For the operand that covers `size` positions from `offset` on.
Guarded concatenate_source(const hlo::Instruction& concatenate, int64_t offset, int64_t size,
                           const Indices& at);

// A reduction (reduce, reduce-window, dot or convolution) combines a box of reduced elements into
// each element.
bool is_reduction(const hlo::Instruction& instruction);
Dims reduced_dims_of(const hlo::Instruction& reduction);
// For reduce and reduce-window: the index of a reduced element in the inputs.
Guarded reduced_source(const hlo::Instruction& reduction, const Indices& at,
                       const Indices& reduced_index);

}  // namespace jaxe::fusion
