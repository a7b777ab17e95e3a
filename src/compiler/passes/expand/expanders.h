// The rules that expand() applies. Each takes an instruction of the opcodes that it names, with at
// least one result that is not empty. Only expand_custom_call() edits the instruction itself.
#pragma once

#include "base/target.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {

using Expander = Value (*)(Instruction&, const Target&);

Value expand_batch_norm(Instruction& instruction);
Value expand_cholesky(Instruction& instruction, const Target& target);
Value expand_custom_call(Instruction& instruction, const Target& target);
Value expand_dot_algorithm(Instruction& instruction);
Value expand_eigh(Instruction& instruction, const Target& target);
Value expand_fft(Instruction& instruction);
Value expand_householder_product(Instruction& instruction, const Target& target);
Value expand_lapack_call(Instruction& call, const Target& target);  // empty where the call stays
Value expand_map(Instruction& instruction);
Value expand_qr(Instruction& instruction, const Target& target);
Value expand_ragged_dot(Instruction& instruction);
Value expand_rng(Instruction& instruction);
Value expand_rng_bit_generator(Instruction& instruction);
Value expand_scan(Instruction& instruction);
Value expand_stochastic_convert(Instruction& instruction);
Value expand_triangular_solve(Instruction& instruction, const Target& target);

}  // namespace jaxe::passes
