// Shape inference for the ops that move or make elements without combining them.
#include <algorithm>

#include "compiler/hlo/inference_rules.h"

namespace jaxe::hlo::inference {
namespace {

Shape declared_array(const Instruction& instruction) {
  require(instruction.shape.is_array(), "its result is not an array");
  return Shape::array(instruction.shape.dtype, instruction.shape.dims);
}

Shape of_bitcast_convert(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  Shape result = Shape::array(declared_array(instruction).dtype, input.dims);
  const int from = bit_width(input.dtype);
  const int to = bit_width(result.dtype);
  require(std::max(from, to) % std::min(from, to) == 0, "neither width divides the other");
  if (from > to) result.dims.push_back(from / to);
  if (from < to) {
    require(input.rank() > 0 && input.dims.back() == to / from,
            "its operand's last dimension does not fill the wider type");
    result.dims.pop_back();
  }
  return result;
}

Shape of_broadcast(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const Dims& dims = instruction.shape.dims;
  require_dims(instruction.attributes.dimensions, std::ssize(dims));
  require(pick(dims, instruction.attributes.dimensions) == input.dims,
          "it changes the size of a dimension of its operand");
  return Shape::array(input.dtype, dims);
}

Shape of_concatenate(const Instruction& instruction) {
  const Shape& first = array_operand(instruction, 0);
  const int64_t dim = single_dim(instruction, first.rank());
  Shape result = Shape::array(first.dtype, first.dims);
  int64_t total = 0;
  for (size_t i = 0; i < instruction.operands().size(); ++i) {
    const Shape& part = array_operand(instruction, i);
    require(part.rank() == first.rank(), "the ranks of its operands differ");
    result.dims[dim] = part.dims[dim];
    require(part == result, "its operands differ outside the joined dimension");
    total = padded_size(part.dims[dim], total, 0, 0);
  }
  result.dims[dim] = total;
  return result;
}

void require_window_inside(const Dims& sizes, const Shape& input) {
  require(sizes.size() == input.dims.size(), "its window has the wrong rank");
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(sizes[i] >= 0 && sizes[i] <= input.dims[i], "its window is larger than its operand");
  }
}

void require_starts(const Instruction& instruction, size_t first, int64_t rank) {
  require(instruction.operands().size() == first + rank, "it needs one index for each dimension");
  for (size_t i = first; i < instruction.operands().size(); ++i) {
    const Shape& start = array_operand(instruction, i);
    require(
        is_integer(start.dtype) && start.rank() == 0 && start == instruction.operand(first)->shape,
        "its indices must be integer scalars of one type");
  }
}

Shape of_pad(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const std::vector<PadDim>& padding = instruction.attributes.padding;
  require(instruction.operand(1)->shape == Shape::array(input.dtype),
          "its filler is not a scalar of its operand's type");
  require(padding.size() == input.dims.size(), "its padding has the wrong rank");
  Shape result = Shape::array(input.dtype);
  for (size_t i = 0; i < padding.size(); ++i) {
    const PadDim& dim = padding[i];
    result.dims.push_back(padded_size(input.dims[i], dim.low, dim.high, dim.interior));
    require(result.dims.back() >= 0, "it removes more than there is");
  }
  return result;
}

Shape of_slice(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const std::vector<SliceDim>& slice = instruction.attributes.slice;
  require(slice.size() == input.dims.size(), "its bounds have the wrong rank");
  Shape result = Shape::array(input.dtype);
  for (size_t i = 0; i < slice.size(); ++i) {
    const SliceDim& dim = slice[i];
    require(
        0 <= dim.start && dim.start <= dim.limit && dim.limit <= input.dims[i] && dim.stride > 0,
        "its bounds are out of range");
    result.dims.push_back(dim.start == dim.limit ? 0
                                                 : (dim.limit - dim.start - 1) / dim.stride + 1);
  }
  return result;
}

// Checks what gather and scatter have in common, and returns the sizes of the dimensions of the
// indices that enumerate the windows.
Dims window_counts(const IndexingDims& dims, const Shape& input, const Shape& indices) {
  require(is_integer(indices.dtype), "its indices are not integers");
  require(dims.index_vector_dim >= 0 && dims.index_vector_dim <= indices.rank(),
          "its index vector dimension is out of range");
  const bool is_implicit = dims.index_vector_dim == indices.rank();
  require(std::ssize(dims.index_map) == (is_implicit ? 1 : indices.dims[dims.index_vector_dim]),
          "its index vectors have the wrong length");
  require_dims(joined(dims.index_map, dims.operand_batching_dims), input.rank());
  const Dims dropped = joined(dims.collapsed_dims, dims.operand_batching_dims);
  require_dims(dropped, input.rank());
  require(dims.window_dims.size() + dropped.size() == input.dims.size(),
          "its windows do not account for each dimension of its operand");
  require_dims(dims.indices_batching_dims, indices.rank());
  require(!contains(dims.indices_batching_dims, dims.index_vector_dim) &&
              pick(indices.dims, dims.indices_batching_dims) ==
                  pick(input.dims, dims.operand_batching_dims),
          "its batching dimensions do not match");
  Dims counts = pick(indices.dims, other_dims(indices.rank(), Dims{dims.index_vector_dim}));
  require_dims(dims.window_dims, std::ssize(counts) + std::ssize(dims.window_dims));
  require(std::is_sorted(dims.window_dims.begin(), dims.window_dims.end()),
          "its window dimensions are not sorted");
  return counts;
}

Shape of_gather(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const IndexingDims& dims = instruction.attributes.indexing;
  const Dims& sizes = instruction.attributes.slice_sizes;
  Dims result = window_counts(dims, input, array_operand(instruction, 1));
  require_window_inside(sizes, input);
  const Dims dropped = joined(dims.collapsed_dims, dims.operand_batching_dims);
  for (const int64_t dim : dropped) require(sizes[dim] <= 1, "it collapses a wide dimension");
  const Dims kept = pick(sizes, other_dims(input.rank(), dropped));
  for (size_t i = 0; i < kept.size(); ++i)
    result.insert(result.begin() + dims.window_dims[i], kept[i]);
  return Shape::array(input.dtype, result);
}

Shape of_scatter(const Instruction& instruction) {
  const size_t count = instruction.operands().size() / 2;
  require(count > 0 && instruction.operands().size() % 2 == 1,
          "it needs one update for each input");
  const Shape& input = array_operand(instruction, 0);
  const Shape& update = array_operand(instruction, count + 1);
  const IndexingDims& dims = instruction.attributes.indexing;
  const Dims counts = window_counts(dims, input, array_operand(instruction, count));
  require(update.dims.size() == counts.size() + dims.window_dims.size() &&
              pick(update.dims, other_dims(update.rank(), dims.window_dims)) == counts,
          "its updates do not match its indices");
  const Dims kept =
      other_dims(input.rank(), joined(dims.collapsed_dims, dims.operand_batching_dims));
  require_window_inside(pick(update.dims, dims.window_dims),
                        Shape::array(input.dtype, pick(input.dims, kept)));
  std::vector<Shape> results;
  std::vector<Shape> scalars;
  for (size_t i = 0; i < count; ++i) {
    const DType dtype = array_operand(instruction, i).dtype;
    results.push_back(Shape::array(dtype, input.dims));
    scalars.push_back(Shape::array(dtype));
    require(instruction.operand(i)->shape == results.back() &&
                instruction.operand(count + 1 + i)->shape == Shape::array(dtype, update.dims),
            "its inputs and updates do not match each other");
  }
  require_combiner(*instruction.called[0], scalars);
  return array_or_tuple(std::move(results));
}

}  // namespace

std::optional<Shape> of_movement(const Instruction& instruction) {
  using enum Opcode;
  const Attributes& attributes = instruction.attributes;
  const auto input = [&]() -> const Shape& { return array_operand(instruction, 0); };
  switch (instruction.opcode) {
    case kBitcast:
      require(input().byte_size() == instruction.shape.byte_size(), "it changes the size");
      return declared_array(instruction);
    case kBitcastConvert:
      return of_bitcast_convert(instruction);
    case kBroadcast:
      return of_broadcast(instruction);
    case kConcatenate:
      return of_concatenate(instruction);
    case kDynamicSlice:
      require_starts(instruction, 1, input().rank());
      require_window_inside(attributes.slice_sizes, input());
      return Shape::array(input().dtype, attributes.slice_sizes);
    case kDynamicUpdateSlice:
      require_starts(instruction, 2, input().rank());
      require_window_inside(array_operand(instruction, 1).dims, input());
      require(instruction.operand(1)->shape.dtype == input().dtype, "its update has another type");
      return input();
    case kGather:
      return of_gather(instruction);
    case kGetDimensionSize:
      single_dim(instruction, input().rank());
      return Shape::array(DType::kS32);
    case kIota:
      single_dim(instruction, instruction.shape.rank());
      return declared_array(instruction);
    case kPad:
      return of_pad(instruction);
    case kReshape:
      require(input().element_count() == instruction.shape.element_count(), "it changes the size");
      return Shape::array(input().dtype, instruction.shape.dims);
    case kShuffle:
      require(attributes.shifts.size() == attributes.dimensions.size(),
              "it needs one shift for each dimension");
      [[fallthrough]];
    case kReverse:
      require_dims(attributes.dimensions, input().rank());
      return input();
    case kScatter:
      return of_scatter(instruction);
    case kSlice:
      return of_slice(instruction);
    case kTranspose:
      require_dims(attributes.dimensions, input().rank());
      require(attributes.dimensions.size() == input().dims.size(), "it leaves out a dimension");
      return Shape::array(input().dtype, pick(input().dims, attributes.dimensions));
    default:
      return std::nullopt;
  }
}

}  // namespace jaxe::hlo::inference
