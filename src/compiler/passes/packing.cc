// Packed arguments and results become words. Unpacking them fuses into their readers, so it follows
// them into loops and branches.
#include "base/packing.h"

#include <algorithm>

#include "compiler/hlo/unpacking.h"
#include "compiler/passes/offload.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/simplify/loop.h"
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

int64_t in_word(DType dtype) { return 32 / bit_width(dtype); }

bool has_packed_leaf(const Shape& shape) {
  return std::ranges::any_of(shape.leaves(), is_packed, &Shape::dtype);
}

// The operand of the unpacking that `x` is a view of, or null.
Instruction* words_under(const Instruction* x) {
  while (x->opcode == Opcode::kReshape || x->opcode == Opcode::kSlice ||
         x->opcode == Opcode::kTranspose) {
    x = x->operand(0);
  }
  return is_unpacking(*x) ? x->operand(0) : nullptr;
}

// That view, of other words.
Instruction* remake(const Instruction& view, Instruction* words) {
  return words->parent()->add_clone(view,
                                    {is_unpacking(view) ? words : remake(*view.operand(0), words)});
}

Value unpack(Value words, const Shape& shape) {
  const Value all =
      reshape(bitcast_convert(words, shape.dtype), {words.size(0) * in_word(shape.dtype)});
  return reshape(slice_in_dim(all, 0, 0, shape.element_count()), shape.dims);
}

// The words of `x`, if they can be had without packing all of it.
Value known_words(Value x) {
  if (is_unpacking(*x.get())) {
    const Value words = operand_of(*x.get(), 0);
    return words->shape == stored_shape(x->shape) ? words : Value();
  }
  const bool drops_padding = x->opcode == Opcode::kSlice && x.rank() == 1 &&
                             x->attributes.slice[0].start == 0 &&
                             x->attributes.slice[0].stride == 1 &&
                             stored_shape(x->shape) == stored_shape(x->operand(0)->shape);
  return x->opcode == Opcode::kReshape || drops_padding ? known_words(operand_of(*x.get(), 0))
                                                        : Value();
}

Value pack(Value x);

// An update of whole words stays in place.
Value update_words(const Instruction& update) {
  const auto in_words = [&](Value words, Dims dims) {
    dims.back() /= in_word(update.shape.dtype);
    return reshape(words, dims);
  };
  const Value target = operand_of(update, 0);
  const Value piece = operand_of(update, 1);
  Values starts = operands_of(update, 2);
  starts.back() = scalar(target, starts.back().dtype(), 0);
  const Value words = dynamic_update_slice(in_words(pack(target), target.dims()),
                                           in_words(pack(piece), piece.dims()), starts);
  return reshape(words, stored_shape(update.shape).dims);
}

bool updates_whole_words(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kDynamicUpdateSlice || instruction.shape.rank() == 0)
    return false;
  const int64_t row = instruction.shape.dims.back();
  return instruction.operand(1)->shape.dims.back() == row &&
         row % in_word(instruction.shape.dtype) == 0;
}

Value pack(Value x) {
  if (!is_packed(x.dtype())) return x;
  if (const Value words = known_words(x)) return words;
  if (updates_whole_words(*x.get())) return update_words(*x.get());
  const int64_t count = x->shape.element_count();
  const Dims dims = joined(stored_shape(x->shape).dims, Dims{in_word(x.dtype())});
  return bitcast_convert(
      reshape(pad_in_dim(reshape(x, {count}), 0, 0, product(dims) - count), dims), DType::kU32);
}

Shape with_stored_leaves(Shape shape) {
  for (Shape& element : shape.elements) element = with_stored_leaves(element);
  return stored_shape(shape);
}

void unpack_parameter(Instruction& parameter) {
  const Shape shape = parameter.shape;
  wrap_result(parameter, [&] {
    parameter.shape = with_stored_leaves(shape);
    Values parts = hlo::leaves(&parameter);
    const std::vector<Shape> wanted = shape.leaves();
    for (size_t i = 0; i < parts.size(); ++i) {
      if (is_packed(wanted[i].dtype)) parts[i] = unpack(parts[i], wanted[i]);
    }
    return assemble(&parameter, shape, parts);
  });
}

void pack_results(Computation& entry) {
  Values parts = hlo::leaves(entry.root());
  for (Value& part : parts) part = pack(part);
  entry.set_root(assemble(entry.root(), with_stored_leaves(entry.root()->shape), parts).get());
}

void move_words(Instruction& move) {
  const Value words = pack(operand_of(move, 0));
  Instruction* moved = move.parent()->add_clone(move, {words.get()});
  moved->shape = words->shape;
  move.replace_uses_with(unpack(moved, move.shape).get());
}

void unpack_in_loop(Instruction& instruction) {
  Loop loop(instruction);
  for (size_t i = 0, count = loop.size(); i < count; ++i) {
    Instruction* view = loop.initial(i);
    if (!loop.is_invariant(i) || !words_under(view)) continue;
    loop.add_invariants({words_under(view)});
    const Loop::Entry& words = loop.entry(loop.size() - 1);
    loop.entry(i).in_body->replace_uses_with(remake(*view, words.in_body));
    loop.entry(i).in_condition->replace_uses_with(remake(*view, words.in_condition));
    loop.entry(i).result->replace_uses_with(view);
  }
  loop.remove_dead_state();
}

void unpack_in_branch(Instruction& conditional, size_t branch) {
  const Value given = operand_of(conditional, branch + 1);
  const Values views = leaves(given);
  Values passed;
  for (const Value view : views)
    passed.push_back(words_under(view.get()) ? words_under(view.get()) : view);
  const Value operand = tuple(given, passed);
  const Computation& old = *conditional.called[branch];
  conditional.set_operand(branch + 1, operand.get());
  conditional.called[branch] =
      make_computation(given, old.name, {operand->shape}, [&](const Values& parameters) {
        Values parts = leaves(parameters[0]);
        for (size_t i = 0; i < parts.size(); ++i) {
          if (words_under(views[i].get())) parts[i] = remake(*views[i].get(), parts[i].get());
        }
        return clone_into(*parameters[0]->parent(), old,
                          {assemble(parameters[0], given->shape, parts).get()});
      });
}

void unpack_late(Computation& computation) {
  for (Instruction* each : computation.post_order()) {
    if (const Value forwarded = forward_tuple_element(*each))
      each->replace_uses_with(forwarded.get());
    if (is_move(*each) && is_packed(each->shape.dtype)) move_words(*each);
    if (each->opcode == Opcode::kWhile && has_packed_leaf(each->shape)) unpack_in_loop(*each);
    for (size_t i = 0; each->opcode == Opcode::kConditional && i < each->called.size(); ++i) {
      if (has_packed_leaf(each->operand(i + 1)->shape)) unpack_in_branch(*each, i);
    }
    if (each->opcode != Opcode::kWhile && each->opcode != Opcode::kConditional) continue;
    for (Computation* inner : each->called) unpack_late(*inner);
  }
}

}  // namespace

bool pack_ports(Module& module) {
  Computation& entry = *module.entry();
  bool has_any = has_packed_leaf(entry.root()->shape);
  for (Instruction* parameter : entry.parameters()) {
    if (!has_packed_leaf(parameter->shape)) continue;
    unpack_parameter(*parameter);
    has_any = true;
  }
  if (!has_any) return false;
  unpack_late(entry);
  pack_results(entry);
  module.remove_dead();
  return true;
}

}  // namespace jaxe::passes
