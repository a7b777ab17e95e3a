// The ops that apply a computation step by step: scan and map.
#include <algorithm>

#include "compiler/hlo/combiners.h"
#include "compiler/passes/expand/expanders.h"

namespace jaxe::passes {
namespace {

// The leaves of what `computation` makes of the arguments.
Values call_inline(const Computation& computation, const Values& arguments, Value beside) {
  std::vector<Instruction*> given;
  for (const Value argument : arguments) given.push_back(argument.get());
  return hlo::leaves({clone_into(*beside->parent(), computation, given), beside.origin()});
}

// The op, if the scan only accumulates one input with it and returns each partial result.
std::optional<Opcode> accumulating_op(const Instruction& scan) {
  const Instruction& root = *scan.called[0]->root();
  if (scan.attributes.is_associative != hlo::TriState::kTrue || scan.attributes.carry_count != 1 ||
      root.opcode != Opcode::kTuple || root.operands().size() != 2 ||
      root.operand(0) != root.operand(1)) {
    return std::nullopt;
  }
  return combining_op(*root.operand(0));
}

// The initial value of a window may be combined in any number of times, which a zero of either
// sign or an identity can bear. Another carry is combined in afterwards.
Value as_cumulative_window(Instruction& scan, Opcode op) {
  const Value x = operand_of(scan, 0);
  const Value carry = operand_of(scan, 1);
  const int64_t dim = scan.attributes.dimensions[0];
  const bool is_reverse = scan.attributes.is_reverse;
  const bool is_neutral =
      is_identity(op, carry.get()) || (op == Opcode::kAdd && splat_value(carry.get()) == 0.0);
  const Value initial =
      is_neutral ? Value(splat_scalar(carry.get()), &scan)
                 : constant(x, Shape::array(x.dtype()), identity_of(op, x.dtype()).value_or(""));
  Value sums = cumulative(x, op, initial, dim, is_reverse);
  if (!is_neutral) {
    sums =
        hlo::elementwise(op, {broadcast(carry, x.dims(), other_dims(x.rank(), Dims{dim})), sums});
  }
  const int64_t last = is_reverse ? 0 : x.size(dim) - 1;
  return hlo::tuple(x, {sums, reshape(slice_in_dim(sums, dim, last, last + 1), carry.dims())});
}

// The loop's state is the inputs, the carries and the outputs, in that order.
Value as_loop(Instruction& scan, int64_t length) {
  const int64_t dim = scan.attributes.dimensions[0];
  const size_t operand_count = scan.operands().size();
  const size_t input_count = operand_count - scan.attributes.carry_count;
  const std::vector<Shape> results = scan.shape.leaves();
  const size_t output_count = results.size() - scan.attributes.carry_count;
  const Computation& body = *scan.called[0];
  const auto step = [&](Value count, Values state) {
    const Value at = scan.attributes.is_reverse ? static_cast<double>(length - 1) - count : count;
    Values arguments(state.begin(), state.begin() + static_cast<int64_t>(operand_count));
    for (size_t i = 0; i < input_count; ++i) {
      arguments[i] =
          reshape(dynamic_slice_in_dim(state[i], dim, at, 1), body.parameters()[i]->shape.dims);
    }
    const Values made = call_inline(body, arguments, at);
    std::copy(made.begin() + static_cast<int64_t>(output_count), made.end(),
              state.begin() + static_cast<int64_t>(input_count));
    for (size_t i = 0; i < output_count; ++i) {
      Value& output = state[operand_count + i];
      Dims row = output.dims();
      row[dim] = 1;
      output = dynamic_update_in_dim(output, reshape(made[i], row), dim, at);
    }
    return state;
  };
  Values state = operands_of(scan);
  for (size_t i = 0; i < output_count; ++i) state.push_back(filled(&scan, results[i], 0));
  if (length > 0) state = for_loop(length, state, step);
  state.erase(state.begin(), state.begin() + static_cast<int64_t>(input_count));
  std::rotate(state.begin(), state.begin() + scan.attributes.carry_count, state.end());
  return assemble(&scan, scan.shape, state);
}

}  // namespace

Value expand_scan(Instruction& instruction) {
  const bool has_inputs = std::ssize(instruction.operands()) > instruction.attributes.carry_count;
  const Shape scanned =
      has_inputs ? instruction.operand(0)->shape : instruction.shape.leaves().front();
  const int64_t length = scanned.dims[instruction.attributes.dimensions[0]];
  const std::optional<Opcode> op = accumulating_op(instruction);
  return op && length > 0 ? as_cumulative_window(instruction, *op) : as_loop(instruction, length);
}

Value expand_map(Instruction& instruction) {
  const Computation& function = *instruction.called[0];
  Values arrays = operands_of(instruction);
  if (is_elementwise(function)) return apply_elementwise(function, arrays).front();
  const int64_t count = instruction.shape.element_count();
  arrays.push_back(filled_like(&instruction, 0));
  for (Value& array : arrays) array = reshape(array, {count});
  const Values last = for_loop(count, arrays, [&](Value at, Values state) {
    Values elements(state.begin(), state.end() - 1);
    for (Value& each : elements) each = reshape(dynamic_slice_in_dim(each, 0, at, 1), {});
    const Value made = call_inline(function, elements, at).front();
    state.back() = dynamic_update_in_dim(state.back(), reshape(made, {1}), 0, at);
    return state;
  });
  return reshape(last.back(), instruction.shape.dims);
}

}  // namespace jaxe::passes
