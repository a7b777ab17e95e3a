#include "compiler/fusion/indexing.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/fusion/contraction.h"
#include "compiler/hlo/literal.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

Index constant_start(const Instruction& start, int64_t limit) {
  const DType dtype = start.shape.dtype;
  const int64_t value =
      hlo::decode_integer(dtype, hlo::read_bits(start.attributes.literal, dtype, 0));
  return value < 0 && is_unsigned(dtype) ? limit : std::clamp<int64_t>(value, 0, limit);
}

// The index into a dynamic slice's operand, whose start indices are the last operands.
Indices offset_by_starts(const Instruction& instruction, const Dims& sizes, Indices at,
                         const StartReader& read_start) {
  const Dims& whole = instruction.operand(0)->shape.dims;
  const size_t first_start = instruction.operands().size() - whole.size();
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    const Instruction& start = *instruction.operand(first_start + dim);
    const int64_t limit = whole[dim] - sizes[dim];
    at[dim] = at[dim] + (start.opcode == Opcode::kConstant
                             ? constant_start(start, limit)
                             : read_start(start, Indices(start.shape.rank()), limit));
  }
  return at;
}

// The index into the operand of a gather or scatter, for an index into its windows.
Indices offset_by_lookup(const hlo::IndexingDims& indexing, const Dims& operand_dims,
                         const Instruction& starts, const Dims& windows_dims, const Indices& at,
                         const StartReader& read_start) {
  const int64_t rank = std::ssize(operand_dims);
  Indices index(rank);
  Dims sizes(rank, 1);
  const Dims spanned = spanned_dims(indexing, rank);
  for (size_t i = 0; i < spanned.size(); ++i) {
    index[spanned[i]] = at[indexing.window_dims[i]];
    sizes[spanned[i]] = windows_dims[indexing.window_dims[i]];
  }

  Indices start_at;
  for (const int64_t dim : other_dims(std::ssize(at), indexing.window_dims))
    start_at.push_back(at[dim]);
  const bool has_vector_dim = indexing.index_vector_dim < starts.shape.rank();
  if (has_vector_dim) start_at.insert(start_at.begin() + indexing.index_vector_dim, 0);
  for (size_t i = 0; i < indexing.operand_batching_dims.size(); ++i) {
    index[indexing.operand_batching_dims[i]] = start_at[indexing.indices_batching_dims[i]];
  }
  for (int64_t i = 0; i < std::ssize(indexing.index_map); ++i) {
    const int64_t dim = indexing.index_map[i];
    if (has_vector_dim) start_at[indexing.index_vector_dim] = i;
    index[dim] = index[dim] + read_start(starts, start_at, operand_dims[dim] - sizes[dim]);
  }
  return index;
}

// Adds a dimension of `size` elements that lie `spacing` apart, read at `position`.
void add_spaced_dim(Guarded& source, const Index& position, int64_t size, int64_t spacing) {
  const kernel::Range covered{0, (size - 1) * spacing};
  const Index inside = assume(position, covered);
  source.constraints.push_back({position, covered});
  source.constraints.push_back({inside % spacing, {0, 0}});
  source.index.push_back(inside / spacing);
}

}  // namespace

bool is_reshape(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kBitcast ||
         (instruction.opcode == Opcode::kCopy && instruction.shape.is_array());
}

bool is_view(const Instruction& instruction) {
  return is_reshape(instruction) || instruction.opcode == Opcode::kBroadcast ||
         instruction.opcode == Opcode::kTranspose || instruction.opcode == Opcode::kSlice ||
         instruction.opcode == Opcode::kReverse;
}

bool is_one_to_one(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kBitcastConvert) {
    return instruction.shape.dims == instruction.operand(0)->shape.dims;
  }
  return is_elementwise(instruction.opcode) || is_reshape(instruction) ||
         instruction.opcode == Opcode::kTranspose || instruction.opcode == Opcode::kTuple;
}

bool takes_piece(const Instruction& instruction) {
  return instruction.opcode == Opcode::kSlice || instruction.opcode == Opcode::kDynamicSlice ||
         instruction.opcode == Opcode::kGather;
}

Dims spanned_dims(const hlo::IndexingDims& indexing, int64_t operand_rank) {
  return other_dims(operand_rank, joined(indexing.collapsed_dims, indexing.operand_batching_dims));
}

bool has_aligned_windows(const Instruction& scatter) {
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  const Dims spanned = spanned_dims(indexing, std::ssize(result_dims(scatter)));
  for (size_t i = 0; i < spanned.size(); ++i) {
    if (contains(indexing.index_map, spanned[i]) &&
        scatter.operands().back()->shape.dims[indexing.window_dims[i]] > 1)
      return false;
  }
  return true;
}

int64_t innermost_dim(const Dims& dims) {
  int64_t dim = std::ssize(dims) - 1;
  while (dim >= 0 && dims[dim] == 1) --dim;
  return dim;
}

const Dims& result_dims(const Instruction& instruction) {
  const Shape& shape = instruction.shape;
  return shape.is_tuple() && !shape.elements.empty() ? shape.elements[0].dims : shape.dims;
}

Index position_in(const Instruction& instruction, const Indices& at) {
  return linearize(at, result_dims(instruction));
}

Indices source_index(const Instruction& instruction, const Indices& at,
                     const StartReader& read_start) {
  const hlo::Attributes& attributes = instruction.attributes;
  const Dims& dims = instruction.operand(0)->shape.dims;
  if (is_reshape(instruction)) return delinearize(position_in(instruction, at), dims);
  Indices index(dims.size());
  switch (instruction.opcode) {
    case Opcode::kBroadcast:
      for (size_t i = 0; i < dims.size(); ++i)
        index[i] = dims[i] == 1 ? 0 : at[attributes.dimensions[i]];
      return index;
    case Opcode::kTranspose:
      for (size_t i = 0; i < dims.size(); ++i) index[attributes.dimensions[i]] = at[i];
      return index;
    case Opcode::kSlice:
      for (size_t i = 0; i < dims.size(); ++i) {
        index[i] = at[i] * attributes.slice[i].stride + attributes.slice[i].start;
      }
      return index;
    case Opcode::kReverse:
      index = at;
      for (const int64_t dim : attributes.dimensions) index[dim] = dims[dim] - 1 - at[dim];
      return index;
    case Opcode::kDynamicSlice:
      return offset_by_starts(instruction, instruction.shape.dims, at, read_start);
    case Opcode::kGather:
      return offset_by_lookup(attributes.indexing, dims, *instruction.operand(1),
                              instruction.shape.dims, at, read_start);
    default:
      internal("no index map for ", describe(instruction));
  }
}

Indices result_index(const Instruction& instruction, const Indices& source) {
  if (is_reshape(instruction)) {
    return delinearize(position_in(*instruction.operand(0), source), instruction.shape.dims);
  }
  if (instruction.opcode != Opcode::kTranspose) return source;
  Indices index;
  for (const int64_t dim : instruction.attributes.dimensions) index.push_back(source[dim]);
  return index;
}

const Dims& update_dims(const Instruction& instruction) {
  const bool is_scatter = instruction.opcode == Opcode::kScatter;
  return (is_scatter ? instruction.operands().back() : instruction.operand(1))->shape.dims;
}

Indices update_destination(const Instruction& instruction, const Indices& at,
                           const StartReader& read_start) {
  if (instruction.opcode == Opcode::kDynamicUpdateSlice) {
    return offset_by_starts(instruction, instruction.operand(1)->shape.dims, at, read_start);
  }
  return offset_by_lookup(instruction.attributes.indexing, result_dims(instruction),
                          *instruction.operand(instruction.operands().size() / 2),
                          instruction.operands().back()->shape.dims, at, read_start);
}

Guarded pad_source(const Instruction& pad, const Indices& at) {
  Guarded source;
  for (size_t dim = 0; dim < at.size(); ++dim) {
    const hlo::PadDim& padding = pad.attributes.padding[dim];
    add_spaced_dim(source, at[dim] - padding.low, pad.operand(0)->shape.dims[dim],
                   padding.interior + 1);
  }
  return source;
}

Guarded concatenate_source(const Instruction& concatenate, int64_t offset, int64_t size,
                           const Indices& at) {
  const int64_t dim = concatenate.attributes.dimensions[0];
  Guarded source{at, {{at[dim] - offset, kernel::below(size)}}};
  source.index[dim] = assume(at[dim] - offset, kernel::below(size));
  return source;
}

bool is_reduction(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReduce || instruction.opcode == Opcode::kReduceWindow ||
         instruction.opcode == Opcode::kDot || instruction.opcode == Opcode::kConvolution;
}

Dims reduced_dims_of(const Instruction& reduction) {
  if (reduction.opcode == Opcode::kDot || reduction.opcode == Opcode::kConvolution)
    return Contraction(reduction).reduced_dims();
  Dims dims;
  if (reduction.opcode == Opcode::kReduceWindow) {
    for (const hlo::WindowDim& window : reduction.attributes.window) dims.push_back(window.size);
    return dims;
  }
  const Shape& input = reduction.operand(0)->shape;
  for (int64_t dim = 0; dim < input.rank(); ++dim) {
    if (contains(reduction.attributes.dimensions, dim)) dims.push_back(input.dims[dim]);
  }
  return dims;
}

Guarded reduced_source(const Instruction& reduction, const Indices& at,
                       const Indices& reduced_index) {
  const Shape& input = reduction.operand(0)->shape;
  Guarded source;
  auto next_kept = at.begin();
  auto next_reduced = reduced_index.begin();
  for (int64_t dim = 0; dim < input.rank(); ++dim) {
    if (reduction.opcode == Opcode::kReduce) {
      source.index.push_back(contains(reduction.attributes.dimensions, dim) ? *next_reduced++
                                                                            : *next_kept++);
      continue;
    }
    const hlo::WindowDim& window = reduction.attributes.window[dim];
    const Index position = at[dim] * window.stride + reduced_index[dim] * window.window_dilation;
    add_spaced_dim(source, position - window.padding_low, input.dims[dim], window.base_dilation);
  }
  return source;
}

}  // namespace jaxe::fusion
