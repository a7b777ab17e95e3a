// Writing HLO as expressions. Each function adds instructions to the computation of its first
// argument, infers their shapes, and gives them the metadata of that argument's origin.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

class Value {
 public:
  Value() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): an instruction is a value, and its own origin.
  Value(Instruction* instruction) : Value(instruction, instruction) {}
  Value(Instruction* instruction, const Instruction* origin)
      : instruction_(instruction), origin_(origin) {}

  Instruction* get() const { return instruction_; }
  Instruction* operator->() const { return instruction_; }
  // The instruction of the user's program that this helps to compute.
  const Instruction* origin() const { return origin_; }
  explicit operator bool() const { return instruction_ != nullptr; }

  DType dtype() const { return instruction_->shape.dtype; }
  const Dims& dims() const { return instruction_->shape.dims; }
  int64_t rank() const { return instruction_->shape.rank(); }
  // A negative dimension counts from the end.
  int64_t size(int64_t dim) const { return dims()[dim < 0 ? dim + rank() : dim]; }

 private:
  Instruction* instruction_ = nullptr;
  const Instruction* origin_ = nullptr;
};

using Values = std::vector<Value>;

// Operands, for building what replaces `user`.
Value operand_of(const Instruction& user, size_t i);
Values operands_of(const Instruction& user, size_t first = 0, size_t count = SIZE_MAX);

// Any op, added next to `beside`. `hint` gives what inference leaves open.
Value build(Value beside, Opcode opcode, const Values& operands, Attributes attributes = {},
            Shape hint = {}, std::vector<Computation*> called = {});
// The op of `original` on other operands, of any shape that it accepts.
Value rebuild(const Instruction& original, const Values& operands);

Value constant(Value beside, Shape shape, std::string literal);
Value scalar(Value beside, DType dtype, double value);
Value filled(Value beside, const Shape& shape, double value);
inline Value filled_like(Value like, double value) { return filled(like, like->shape, value); }
Value iota(Value beside, DType dtype, const Dims& dims, int64_t dim);

// Scalar operands are broadcast to the dimensions of the others.
Value elementwise(Opcode opcode, Values operands, Attributes attributes = {});
Value compare(Direction direction, Value a, Value b);
Value compare(Direction direction, Value a, double b);
Value select(Value predicate, Value on_true, Value on_false);
Value convert(Value x, DType dtype);
Value bitcast_convert(Value x, DType dtype);
Value conjugate(Value x);

#define JAXE_HLO_OPERATOR(symbol, opcode)                                                      \
  inline Value operator symbol(Value a, Value b) { return elementwise(opcode, {a, b}); }       \
  inline Value operator symbol(Value a, double b) { return a symbol scalar(a, a.dtype(), b); } \
  inline Value operator symbol(double a, Value b) { return scalar(b, b.dtype(), a) symbol b; }
JAXE_HLO_OPERATOR(+, Opcode::kAdd)
JAXE_HLO_OPERATOR(-, Opcode::kSubtract)
JAXE_HLO_OPERATOR(*, Opcode::kMultiply)
JAXE_HLO_OPERATOR(/, Opcode::kDivide)
JAXE_HLO_OPERATOR(&, Opcode::kAnd)
JAXE_HLO_OPERATOR(|, Opcode::kOr)
JAXE_HLO_OPERATOR(^, Opcode::kXor)
JAXE_HLO_OPERATOR(<<, Opcode::kShiftLeft)
JAXE_HLO_OPERATOR(>>, Opcode::kShiftRightLogical)
#undef JAXE_HLO_OPERATOR
inline Value operator-(Value a) { return elementwise(Opcode::kNegate, {a}); }

// These return `x` itself where they would change nothing.
Value broadcast(Value x, const Dims& dims, const Dims& places = {});
Value reshape(Value x, const Dims& dims);
Value transpose(Value x, const Dims& permutation);
Value reverse(Value x, const Dims& dims);
Value slice(Value x, const std::vector<SliceDim>& bounds);
Value slice_in_dim(Value x, int64_t dim, int64_t start, int64_t limit, int64_t stride = 1);
Value pad(Value x, Value filler, const std::vector<PadDim>& padding);
Value pad_in_dim(Value x, int64_t dim, int64_t low, int64_t high);  // with zeros
Value concatenate(const Values& parts, int64_t dim);

Value dynamic_slice(Value x, const Values& starts, const Dims& sizes);
Value dynamic_update_slice(Value x, Value update, const Values& starts);
Value dynamic_slice_in_dim(Value x, int64_t dim, Value start, int64_t size);
Value dynamic_update_in_dim(Value x, Value update, int64_t dim, Value start);
// x[numbers], where numbers out of range are clamped.
Value take_rows(Value x, Value numbers);

Value dot(Value lhs, Value rhs, DotDims dims);
// `combiner` is a binary op.
Value reduce(Value x, Opcode combiner, Value initial, const Dims& dims);
// Each element combined with all before it, or all after it.
Value cumulative(Value x, Opcode combiner, Value identity, int64_t dim, bool is_reverse);
Value sum(Value x, const Dims& dims);

Value tuple(Value beside, const Values& elements);
Value element(Value tuple, int64_t index);
// One value as itself, and several as a tuple, as ops with several inputs return them.
Value array_or_tuple(const Values& values);
// The arrays and tokens inside a value, and the value of `shape` that has such leaves.
Values leaves(Value value);
Value assemble(Value beside, const Shape& shape, const Values& leaves);

// A new computation in the module of `beside`.
Computation* make_computation(Value beside, const std::string& name,
                              const std::vector<Shape>& parameters,
                              const std::function<Value(const Values&)>& root);
// One that applies a binary op to two scalars like `like`.
Computation* make_combiner(Value like, Opcode op);
// Both return the final state.
Values while_loop(const Values& initial, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body);
Values for_loop(int64_t count, const Values& initial,
                const std::function<Values(Value index, const Values&)>& body);

}  // namespace jaxe::hlo
