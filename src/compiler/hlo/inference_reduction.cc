// Shape inference for the ops that apply a computation to their elements, and for top-k.
#include "compiler/hlo/inference_rules.h"

namespace jaxe::hlo::inference {
namespace {

// The element types of the first `count` operands, which must have the same dimensions.
std::vector<Shape> scalars_of_inputs(const Instruction& instruction, size_t count) {
  const Shape& first = array_operand(instruction, 0);
  std::vector<Shape> scalars;
  for (size_t i = 0; i < count; ++i) {
    require(array_operand(instruction, i).dims == first.dims, "its inputs' dimensions differ");
    scalars.push_back(Shape::array(instruction.operand(i)->shape.dtype));
  }
  return scalars;
}

Shape with_dims(std::vector<Shape> scalars, const Dims& dims) {
  for (Shape& scalar : scalars) scalar.dims = dims;
  return array_or_tuple(std::move(scalars));
}

Shape of_reduce(const Instruction& instruction, const Dims& result_dims) {
  const size_t count = instruction.operands().size() / 2;
  require(instruction.operands().size() % 2 == 0, "it needs one initial value for each input");
  const std::vector<Shape> scalars = scalars_of_inputs(instruction, count);
  for (size_t i = 0; i < count; ++i) {
    require(instruction.operand(count + i)->shape == scalars[i],
            "an initial value is not a scalar of its input's type");
  }
  require_combiner(*instruction.called[0], scalars);
  return with_dims(scalars, result_dims);
}

Shape of_select_and_scatter(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const Shape& source = array_operand(instruction, 1);
  const Shape compared = Shape::array(input.dtype);
  const Shape scattered = Shape::array(source.dtype);
  require(source.dims == windowed_dims(input.dims, instruction.attributes.window),
          "its source must have one element for each window");
  require(instruction.operand(2)->shape == scattered, "its initial value has the wrong shape");
  require_signature(*instruction.called[0], {compared, compared}, Shape::array(DType::kPred));
  require_combiner(*instruction.called[1], {scattered});
  return Shape::array(source.dtype, input.dims);
}

Shape of_sort(const Instruction& instruction) {
  const std::vector<Shape> scalars = scalars_of_inputs(instruction, instruction.operands().size());
  const Shape& first = instruction.operand(0)->shape;
  single_dim(instruction, first.rank());
  std::vector<Shape> pairs;
  for (const Shape& scalar : scalars) pairs.insert(pairs.end(), 2, scalar);
  require_signature(*instruction.called[0], pairs, Shape::array(DType::kPred));
  return with_dims(scalars, first.dims);
}

Shape of_top_k(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  Dims dims = input.dims;
  const int64_t k = instruction.attributes.k;
  require(!dims.empty() && k >= 0 && k <= dims.back(), "k is out of range");
  require(!is_complex(input.dtype), "complex numbers have no order");
  dims.back() = k;
  return Shape::tuple({Shape::array(input.dtype, dims), Shape::array(DType::kS32, dims)});
}

Shape of_map(const Instruction& instruction) {
  const Shape result = Shape::array(instruction.called[0]->root()->shape.dtype);
  require(result.is_array(), "its computation does not return a scalar");
  require_signature(*instruction.called[0],
                    scalars_of_inputs(instruction, instruction.operands().size()), result);
  return Shape::array(result.dtype, instruction.operand(0)->shape.dims);
}

// The body takes one slice of each input and the carries, and returns one slice of each output and
// the carries.
Shape of_scan(const Instruction& instruction) {
  const int64_t carries = instruction.attributes.carry_count;
  const std::vector<Shape> results = instruction.shape.leaves();
  require(carries >= 0 && carries <= std::ssize(instruction.operands()) &&
              carries <= std::ssize(results),
          "it has more carries than operands or results");
  std::optional<int64_t> length;
  const auto slice_of = [&](Shape array) {
    const int64_t dim = single_dim(instruction, array.rank());
    require(length.value_or(array.dims[dim]) == array.dims[dim], "its arrays differ in length");
    length = array.dims[dim];
    array.dims.erase(array.dims.begin() + dim);
    return array;
  };
  const int64_t inputs = std::ssize(instruction.operands()) - carries;
  std::vector<Shape> taken;
  std::vector<Shape> returned;
  for (int64_t i = 0; i < inputs; ++i) taken.push_back(slice_of(array_operand(instruction, i)));
  for (int64_t i = 0; i < std::ssize(results) - carries; ++i)
    returned.push_back(slice_of(results[i]));
  require(length.has_value(), "it has neither inputs nor outputs");
  std::vector<Shape> expected(results.begin(), results.end() - carries);
  for (int64_t i = 0; i < carries; ++i) {
    for (auto* list : {&taken, &returned, &expected}) {
      list->push_back(array_operand(instruction, inputs + i));
    }
  }
  const auto packed = [](const Shape& like, std::vector<Shape> parts) {
    return like.is_tuple() ? Shape::tuple(std::move(parts)) : array_or_tuple(std::move(parts));
  };
  const Computation& body = *instruction.called[0];
  require_signature(body, taken, packed(body.root()->shape, returned));
  return packed(instruction.shape, expected);
}

}  // namespace

void require_combiner(const Computation& combiner, const std::vector<Shape>& scalars) {
  std::vector<Shape> twice = scalars;
  twice.insert(twice.end(), scalars.begin(), scalars.end());
  require_signature(combiner, twice, array_or_tuple(scalars));
}

Dims windowed_dims(const Dims& base, const std::vector<WindowDim>& window) {
  require(window.size() == base.size(), "its window has the wrong rank");
  Dims result;
  for (size_t i = 0; i < base.size(); ++i) {
    const WindowDim& dim = window[i];
    require(dim.size >= 0 && dim.stride > 0 && dim.window_dilation > 0 && dim.base_dilation > 0,
            "its window has a negative size, or a stride or dilation below one");
    const int64_t span = padded_size(dim.size, 0, 0, dim.window_dilation - 1);
    const int64_t room =
        padded_size(base[i], dim.padding_low, dim.padding_high, dim.base_dilation - 1);
    result.push_back(room <= 0 || span > room ? 0 : (room - span) / dim.stride + 1);
  }
  return result;
}

std::optional<Shape> of_reduction(const Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kMap:
      return of_map(instruction);
    case kReduce: {
      const Shape& input = array_operand(instruction, 0);
      const Dims& reduced = instruction.attributes.dimensions;
      require_dims(reduced, input.rank());
      return of_reduce(instruction, pick(input.dims, other_dims(input.rank(), reduced)));
    }
    case kReduceWindow:
      return of_reduce(instruction, windowed_dims(array_operand(instruction, 0).dims,
                                                  instruction.attributes.window));
    case kScan:
      return of_scan(instruction);
    case kSelectAndScatter:
      return of_select_and_scatter(instruction);
    case kSort:
      return of_sort(instruction);
    case kTopK:
      return of_top_k(instruction);
    default:
      return std::nullopt;
  }
}

}  // namespace jaxe::hlo::inference
