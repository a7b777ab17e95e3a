// The families of rules that simplify() applies. Each rule keeps every value bit for bit, unless
// its comment says how XLA bends it too.
#pragma once

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

Value forward_tuple_element(Instruction& instruction);
Value eliminate_zero_size(Instruction& instruction);
Value fold_constant(Instruction& instruction);
Value simplify_elementwise(Instruction& instruction);
Value simplify_movement(Instruction& instruction);
Value simplify_indexing(Instruction& instruction);
Value simplify_sparse_update(Instruction& instruction);
Value simplify_contraction(Instruction& instruction);
Value simplify_transposed_reduction(Instruction& reduce);

}  // namespace jaxe::passes
