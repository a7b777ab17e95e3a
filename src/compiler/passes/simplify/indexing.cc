// Turns gathers and scatters into dynamic slices, and dynamic slices into static ones, where their
// indices allow it.
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

// An index along a dimension that the window spans has no effect. As a zero it tells the kernel so.
Value zero_idle_starts(Instruction& instruction, size_t first, const Dims& window) {
  Values operands = operands_of(instruction);
  bool has_changed = false;
  for (size_t dim = 0; dim < window.size(); ++dim) {
    Value& start = operands[first + dim];
    if (window[dim] < operands[0].dims()[dim] || splat_value(start.get()) == 0.0) continue;
    start = scalar(start, start.dtype(), 0);
    has_changed = true;
  }
  return has_changed ? rebuild(instruction, operands) : Value();
}

Value simplify_dynamic_slice(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& sizes = instruction.shape.dims;
  if (Instruction* filler = splat_scalar(x.get()))
    return broadcast(Value(filler, &instruction), sizes);
  std::vector<hlo::SliceDim> bounds;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const auto start = clamped_index(*instruction.operand(1 + dim), x.size(dim) - sizes[dim]);
    if (!start) return zero_idle_starts(instruction, 1, sizes);
    bounds.push_back({*start, *start + sizes[dim], 1});
  }
  return slice(x, bounds);
}

Value simplify_dynamic_update_slice(Instruction& instruction) {
  const Value update = operand_of(instruction, 1);
  if (update.dims() == instruction.shape.dims) return update;
  return zero_idle_starts(instruction, 2, update.dims());
}

bool has_one_window(const Instruction& instruction, const Shape& indices) {
  return indices.element_count() == std::ssize(instruction.attributes.indexing.index_map);
}

// One scalar for each dimension of the operand.
Values window_starts(const Instruction& instruction, Value indices) {
  const Dims& index_map = instruction.attributes.indexing.index_map;
  Values starts(instruction.operand(0)->shape.rank(), scalar(indices, indices.dtype(), 0));
  const Value flat = reshape(indices, {std::ssize(index_map)});
  for (int64_t i = 0; i < flat.size(0); ++i)
    starts[index_map[i]] = reshape(slice_in_dim(flat, 0, i, i + 1), {});
  return starts;
}

Value simplify_gather(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Value indices = operand_of(instruction, 1);
  const Dims& dims = instruction.shape.dims;
  if (Instruction* filler = splat_scalar(x.get()))
    return broadcast(Value(filler, &instruction), dims);
  const Dims& sizes = instruction.attributes.slice_sizes;
  if (contains(sizes, 0)) return filled_like(&instruction, 0);
  if (!has_one_window(instruction, indices->shape)) return {};
  return reshape(dynamic_slice(x, window_starts(instruction, indices), sizes), dims);
}

// A dynamic update would move a window that sticks out back inside. A scatter drops it whole.
Value window_is_inside(const Values& starts, const Dims& dims, const Dims& window) {
  Value is_inside = scalar(starts.front(), DType::kPred, 1);
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    // Negative starts become too large.
    const bool is_wide = bit_width(starts[dim].dtype()) > 32 || dims[dim] > INT32_MAX;
    const Value start = convert(starts[dim], is_wide ? DType::kU64 : DType::kU32);
    is_inside =
        is_inside & compare(Direction::kLe, start, static_cast<double>(dims[dim] - window[dim]));
  }
  return is_inside;
}

Value simplify_scatter(Instruction& instruction) {
  const size_t count = instruction.operands().size() / 2;
  const Value indices = operand_of(instruction, count);
  const Computation& combiner = *instruction.called[0];
  if (!has_one_window(instruction, indices->shape) || !is_elementwise(combiner)) return {};
  Values arrays = operands_of(instruction, 0, count);
  const Values updates = operands_of(instruction, count + 1);
  const hlo::IndexingDims& indexing = instruction.attributes.indexing;
  const Dims dims = arrays[0].dims();
  const Dims spanned =
      other_dims(std::ssize(dims), joined(indexing.collapsed_dims, indexing.operand_batching_dims));
  Dims window(dims.size(), 1);
  for (size_t i = 0; i < spanned.size(); ++i)
    window[spanned[i]] = updates[0].size(indexing.window_dims[i]);

  const Values starts = window_starts(instruction, indices);
  Values arguments;
  for (const Value array : arrays) arguments.push_back(dynamic_slice(array, starts, window));
  for (const Value update : updates) arguments.push_back(reshape(update, window));
  const Values combined = apply_elementwise(combiner, arguments);
  const Value is_inside = window_is_inside(starts, dims, window);
  for (size_t i = 0; i < count; ++i) {
    arrays[i] =
        dynamic_update_slice(arrays[i], select(is_inside, combined[i], arguments[i]), starts);
  }
  return array_or_tuple(arrays);
}

}  // namespace

Value simplify_indexing(Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kDynamicSlice:
      return simplify_dynamic_slice(instruction);
    case Opcode::kDynamicUpdateSlice:
      return simplify_dynamic_update_slice(instruction);
    case Opcode::kGather:
      return simplify_gather(instruction);
    case Opcode::kScatter:
      return simplify_scatter(instruction);
    default:
      return {};
  }
}

}  // namespace jaxe::passes
