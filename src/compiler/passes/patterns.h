// What the passes share: questions about instructions, and ways to walk a module.
#pragma once

#include <optional>
#include <vector>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::passes {

using hlo::Computation;
using hlo::Direction;
using hlo::for_loop;
using hlo::Instruction;
using hlo::Module;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

// A rule builds what may stand for the instruction, or returns an empty value. It changes nothing
// that exists.
using Rule = Value (*)(Instruction&);

// All but the insides of fusions, callees first.
std::vector<Computation*> unfused_computations(const Module& module);
// Applies the rule once to each instruction that exists now.
void rewrite_all(Module& module, const std::function<Value(Instruction&)>& rule);
// Gives new instructions a place, before their first users, in the schedules that there are.
void complete_schedules(const Module& module);

// Points the present uses of `instruction` at what `wrap` builds, which may read it.
void wrap_result(Instruction& instruction, const std::function<Value()>& wrap);

// An array that may hold anything, and takes no time to make.
Value uninitialized(Value origin, const Shape& shape);

// Makes every layout row-major, and returns whether any was not.
bool forget_layouts(Shape& shape);
bool is_unused(const Instruction& instruction);
bool is_empty_array(const Shape& shape);
Dims without_ones(const Dims& dims);

// The scalar that fills the array, or null.
Instruction* splat_scalar(Instruction* instruction);
// The value of a constant that fills an array of real numbers.
std::optional<double> splat_value(Instruction* instruction);
// The value of a scalar constant index, limited to the range from zero to `highest`.
std::optional<int64_t> clamped_index(const Instruction& index, int64_t highest);

// Whether the array is filled with the identity of a simple combiner.
bool is_identity(Opcode combiner, Instruction* instruction);

}  // namespace jaxe::passes
