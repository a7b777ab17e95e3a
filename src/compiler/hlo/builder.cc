#include "compiler/hlo/builder.h"

#include <algorithm>

#include "compiler/hlo/inference.h"
#include "compiler/hlo/literal.h"

namespace jaxe::hlo {
namespace {

int64_t counted_from_start(Value x, int64_t dim) { return dim < 0 ? dim + x.rank() : dim; }

Values with_more(Values first, const Values& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

Values starts_in_dim(Value x, int64_t dim, Value start) {
  Values starts(x.rank(), scalar(x, start.dtype(), 0));
  starts[counted_from_start(x, dim)] = start;
  return starts;
}

Value assemble_from(Value beside, const Shape& shape, Values::const_iterator& leaf) {
  if (!shape.is_tuple()) return *leaf++;
  Values elements;
  for (const Shape& part : shape.elements) elements.push_back(assemble_from(beside, part, leaf));
  return tuple(beside, elements);
}

}  // namespace

Value operand_of(const Instruction& user, size_t i) { return {user.operand(i), &user}; }

Values operands_of(const Instruction& user, size_t first, size_t count) {
  Values values;
  for (size_t i = first; i < user.operands().size() && values.size() < count; ++i) {
    values.push_back(operand_of(user, i));
  }
  return values;
}

Value build(Value beside, Opcode opcode, const Values& operands, Attributes attributes, Shape hint,
            std::vector<Computation*> called) {
  std::vector<Instruction*> inputs;
  inputs.reserve(operands.size());
  for (const Value operand : operands) inputs.push_back(operand.get());
  Instruction* made = beside->parent()->add(opcode, std::move(hint), std::move(inputs),
                                            std::move(attributes), std::move(called));
  made->metadata = beside.origin()->metadata;
  made->shape = infer_shape(*made);
  return {made, beside.origin()};
}

Value rebuild(const Instruction& original, const Values& operands) {
  return build({operands.front().get(), &original}, original.opcode, operands, original.attributes,
               original.shape, original.called);
}

Value constant(Value beside, Shape shape, std::string literal) {
  return build(beside, Opcode::kConstant, {}, {.literal = std::move(literal)}, std::move(shape));
}

Value scalar(Value beside, DType dtype, double value) {
  return constant(beside, Shape::array(dtype), scalar_literal(dtype, value));
}

Value filled(Value beside, const Shape& shape, double value) {
  return broadcast(scalar(beside, shape.dtype, value), shape.dims);
}

Value iota(Value beside, DType dtype, const Dims& dims, int64_t dim) {
  if (dim < 0) dim += std::ssize(dims);
  const Value line =
      build(beside, Opcode::kIota, {}, {.dimensions = {0}}, Shape::array(dtype, {dims[dim]}));
  return broadcast(line, dims, {dim});
}

Value elementwise(Opcode opcode, Values operands, Attributes attributes) {
  const auto array =
      std::find_if(operands.begin(), operands.end(), [](Value each) { return each.rank() > 0; });
  if (array != operands.end()) {
    for (Value& operand : operands) {
      if (operand.rank() == 0) operand = broadcast(operand, array->dims());
    }
  }
  return build(operands.front(), opcode, operands, std::move(attributes));
}

Value compare(Direction direction, Value a, Value b) {
  return elementwise(Opcode::kCompare, {a, b}, {.direction = direction});
}

Value compare(Direction direction, Value a, double b) {
  return compare(direction, a, scalar(a, a.dtype(), b));
}

Value select(Value predicate, Value on_true, Value on_false) {
  return elementwise(Opcode::kSelect, {predicate, on_true, on_false});
}

Value convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : build(x, Opcode::kConvert, {x}, {}, Shape::array(dtype));
}

Value bitcast_convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : build(x, Opcode::kBitcastConvert, {x}, {}, Shape::array(dtype));
}

Value conjugate(Value x) {
  if (!is_complex(x.dtype())) return x;
  return elementwise(Opcode::kComplex,
                     {elementwise(Opcode::kReal, {x}), -elementwise(Opcode::kImag, {x})});
}

Value broadcast(Value x, const Dims& dims, const Dims& places) {
  if (x.dims() == dims && places == iota_dims(x.rank())) return x;
  return build(x, Opcode::kBroadcast, {x}, {.dimensions = places}, Shape::array(x.dtype(), dims));
}

Value reshape(Value x, const Dims& dims) {
  return x.dims() == dims ? x : build(x, Opcode::kReshape, {x}, {}, Shape::array(x.dtype(), dims));
}

Value transpose(Value x, const Dims& permutation) {
  if (permutation == iota_dims(x.rank())) return x;
  return build(x, Opcode::kTranspose, {x}, {.dimensions = permutation});
}

Value reverse(Value x, const Dims& dims) {
  return dims.empty() ? x : build(x, Opcode::kReverse, {x}, {.dimensions = dims});
}

Value slice(Value x, const std::vector<SliceDim>& bounds) {
  const auto is_whole = [](const SliceDim& dim, int64_t size) {
    return dim == SliceDim{0, size, 1};
  };
  if (std::equal(bounds.begin(), bounds.end(), x.dims().begin(), x.dims().end(), is_whole))
    return x;
  return build(x, Opcode::kSlice, {x}, {.slice = bounds});
}

Value slice_in_dim(Value x, int64_t dim, int64_t start, int64_t limit, int64_t stride) {
  std::vector<SliceDim> bounds;
  for (const int64_t size : x.dims()) bounds.push_back({0, size, 1});
  bounds[counted_from_start(x, dim)] = {start, limit, stride};
  return slice(x, bounds);
}

Value pad(Value x, Value filler, const std::vector<PadDim>& padding) {
  if (padding == std::vector<PadDim>(x.rank())) return x;
  return build(x, Opcode::kPad, {x, filler}, {.padding = padding});
}

Value pad_in_dim(Value x, int64_t dim, int64_t low, int64_t high) {
  std::vector<PadDim> padding(x.rank());
  padding[counted_from_start(x, dim)] = {low, high, 0};
  return pad(x, scalar(x, x.dtype(), 0), padding);
}

Value concatenate(const Values& parts, int64_t dim) {
  const Value first = parts.front();
  if (parts.size() == 1) return first;
  return build(first, Opcode::kConcatenate, parts,
               {.dimensions = {counted_from_start(first, dim)}});
}

Value dynamic_slice(Value x, const Values& starts, const Dims& sizes) {
  return build(x, Opcode::kDynamicSlice, with_more({x}, starts), {.slice_sizes = sizes});
}

Value dynamic_update_slice(Value x, Value update, const Values& starts) {
  return build(x, Opcode::kDynamicUpdateSlice, with_more({x, update}, starts));
}

Value dynamic_slice_in_dim(Value x, int64_t dim, Value start, int64_t size) {
  Dims sizes = x.dims();
  sizes[counted_from_start(x, dim)] = size;
  return dynamic_slice(x, starts_in_dim(x, dim, start), sizes);
}

Value dynamic_update_in_dim(Value x, Value update, int64_t dim, Value start) {
  return dynamic_update_slice(x, update, starts_in_dim(x, dim, start));
}

Value take_rows(Value x, Value numbers) {
  Dims sizes = x.dims();
  sizes[0] = 1;
  const Dims row_dims = other_dims(numbers.rank() + x.rank() - 1, iota_dims(numbers.rank()));
  return build(x, Opcode::kGather, {x, numbers},
               {.slice_sizes = sizes, .indexing = {row_dims, {0}, {0}, numbers.rank()}});
}

Value dot(Value lhs, Value rhs, DotDims dims) {
  constexpr int64_t kHighest = 2;
  return build(lhs, Opcode::kDot, {lhs, rhs},
               {.dot = std::move(dims), .precision = {{kHighest, kHighest}}},
               Shape::array(lhs.dtype()));
}

Value reduce(Value x, Opcode combiner, Value initial, const Dims& dims) {
  Dims reduced;
  for (const int64_t dim : dims) reduced.push_back(counted_from_start(x, dim));
  return build(x, Opcode::kReduce, {x, initial}, {.dimensions = reduced}, {},
               {make_combiner(x, combiner)});
}

Value cumulative(Value x, Opcode combiner, Value identity, int64_t dim, bool is_reverse) {
  std::vector<WindowDim> window(x.rank());
  window[dim].size = x.size(dim);
  (is_reverse ? window[dim].padding_high : window[dim].padding_low) = x.size(dim) - 1;
  return build(x, Opcode::kReduceWindow, {x, identity}, {.window = window}, {},
               {make_combiner(x, combiner)});
}

Value sum(Value x, const Dims& dims) {
  return reduce(x, Opcode::kAdd, scalar(x, x.dtype(), 0), dims);
}

Value tuple(Value beside, const Values& elements) {
  return build(beside, Opcode::kTuple, elements);
}

Value element(Value tuple, int64_t index) {
  if (tuple->opcode == Opcode::kTuple) return {tuple->operand(index), tuple.origin()};
  return build(tuple, Opcode::kGetTupleElement, {tuple}, {.index = index});
}

Value array_or_tuple(const Values& values) {
  return values.size() == 1 ? values.front() : tuple(values.front(), values);
}

Values leaves(Value value) {
  if (!value->shape.is_tuple()) return {value};
  Values all;
  for (int64_t i = 0; i < std::ssize(value->shape.elements); ++i) {
    all = with_more(std::move(all), leaves(element(value, i)));
  }
  return all;
}

Value assemble(Value beside, const Shape& shape, const Values& leaves) {
  auto leaf = leaves.begin();
  return assemble_from(beside, shape, leaf);
}

Computation* make_computation(Value beside, const std::string& name,
                              const std::vector<Shape>& parameters,
                              const std::function<Value(const Values&)>& root) {
  Computation* computation = beside->parent()->parent()->add_computation(name);
  Values arguments;
  for (const Shape& shape : parameters) {
    arguments.emplace_back(computation->add_parameter(shape), beside.origin());
  }
  computation->set_root(root(arguments).get());
  return computation;
}

Computation* make_combiner(Value like, Opcode op) {
  const Shape element = Shape::array(like.dtype());
  return make_computation(like, std::string(name_of(op)), {element, element},
                          [&](const Values& pair) { return elementwise(op, pair); });
}

Values while_loop(const Values& initial, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body) {
  const Value state = tuple(initial.front(), initial);
  Computation* step = make_computation(state, "body", {state->shape}, [&](const Values& given) {
    return tuple(given[0], body(leaves(given[0])));
  });
  Computation* test =
      make_computation(state, "condition", {state->shape},
                       [&](const Values& given) { return condition(leaves(given[0])); });
  return leaves(build(state, Opcode::kWhile, {state}, {}, {}, {step, test}));
}

Values for_loop(int64_t count, const Values& initial,
                const std::function<Values(Value index, const Values&)>& body) {
  const DType counter = count > INT32_MAX ? DType::kS64 : DType::kS32;
  Values last = while_loop(
      with_more(initial, {scalar(initial.front(), counter, 0)}),
      [&](const Values& state) {
        return compare(Direction::kLt, state.back(), static_cast<double>(count));
      },
      [&](const Values& state) {
        const Values next = body(state.back(), Values(state.begin(), state.end() - 1));
        return with_more(next, {state.back() + 1});
      });
  last.pop_back();
  return last;
}

}  // namespace jaxe::hlo
