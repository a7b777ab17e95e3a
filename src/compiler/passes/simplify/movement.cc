// Merges chains of views. In the form that results, a broadcast comes last, keeps the order of its
// operand's dimensions, and has none of size one among them; and an iota has one dimension.
#include <algorithm>

#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

using hlo::SliceDim;

constexpr size_t kMaxParts = 512;
constexpr size_t kPartsInGroup = 64;

// The operand of the operand, with the origin of the outer instruction.
Value inner_operand(const Instruction& instruction, size_t i = 0) {
  return {instruction.operand(0)->operand(i), &instruction};
}

Value simplify_broadcast(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& dims = instruction.shape.dims;
  const Dims& places = instruction.attributes.dimensions;
  if (x->opcode == Opcode::kBroadcast) {
    return broadcast(inner_operand(instruction), dims, pick(places, x->attributes.dimensions));
  }
  if (!std::is_sorted(places.begin(), places.end())) {
    Dims order = iota_dims(x.rank());
    std::sort(order.begin(), order.end(),
              [&](int64_t a, int64_t b) { return places[a] < places[b]; });
    return broadcast(transpose(x, order), dims, pick(places, order));
  }
  if (x.dims() == dims) return x;
  if (product(dims) == product(x.dims()) && x->opcode != Opcode::kConstant &&
      x->opcode != Opcode::kIota) {
    return reshape(x, dims);
  }
  if (!contains(x.dims(), 1)) return {};
  Dims wide_places = places;
  std::erase_if(wide_places, [&](int64_t place) { return dims[place] == 1; });
  return broadcast(reshape(x, without_ones(x.dims())), dims, wide_places);
}

// Succeeds where the reshape leaves whole each dimension that comes from the broadcast's operand.
Value reshape_broadcast(Instruction& instruction) {
  const Instruction& wide = *instruction.operand(0);
  const Dims& dims = instruction.shape.dims;
  const Dims strides_before = row_major_strides(wide.shape.dims);
  const Dims strides_after = row_major_strides(dims);
  Dims places;
  for (const int64_t before : wide.attributes.dimensions) {
    int64_t after = places.empty() ? 0 : places.back() + 1;
    while (after < std::ssize(dims) && (dims[after] != wide.shape.dims[before] ||
                                        strides_after[after] != strides_before[before])) {
      ++after;
    }
    if (after == std::ssize(dims)) return {};
    places.push_back(after);
  }
  return broadcast(inner_operand(instruction), dims, places);
}

Value simplify_reshape(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& dims = instruction.shape.dims;
  if (x.dims() == dims) return x;
  if (x->opcode == Opcode::kReshape) return reshape(inner_operand(instruction), dims);
  if (x->opcode == Opcode::kIota && without_ones(dims) == x.dims()) {
    return broadcast(x, dims, {std::max_element(dims.begin(), dims.end()) - dims.begin()});
  }
  return x->opcode == Opcode::kBroadcast ? reshape_broadcast(instruction) : Value();
}

Value simplify_transpose(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& order = instruction.attributes.dimensions;
  if (x->opcode == Opcode::kTranspose) {
    return transpose(inner_operand(instruction), pick(x->attributes.dimensions, order));
  }
  if (x->opcode == Opcode::kBroadcast) {
    Dims places = x->attributes.dimensions;
    for (int64_t& place : places)
      place = std::find(order.begin(), order.end(), place) - order.begin();
    return broadcast(inner_operand(instruction), instruction.shape.dims, places);
  }
  Dims moved = order;
  std::erase_if(moved, [&](int64_t dim) { return x.size(dim) == 1; });
  return std::is_sorted(moved.begin(), moved.end()) ? reshape(x, instruction.shape.dims) : Value();
}

Value simplify_reverse(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& reversed = instruction.attributes.dimensions;
  const bool is_twice = x->opcode == Opcode::kReverse;
  Dims effective;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const bool varies = x.size(dim) > 1 && (x->opcode != Opcode::kBroadcast ||
                                            contains(x->attributes.dimensions, dim));
    const bool was_reversed = is_twice && contains(x->attributes.dimensions, dim);
    if (varies && contains(reversed, dim) != was_reversed) effective.push_back(dim);
  }
  if (is_twice) return reverse(inner_operand(instruction), effective);
  return effective.empty() || effective.size() < reversed.size() ? reverse(x, effective) : Value();
}

// `count` elements from `start` on, with the tightest limit and stride.
SliceDim run(int64_t start, int64_t count, int64_t stride) {
  return {start, start + (count - 1) * stride + 1, count == 1 ? 1 : stride};
}

Value slice_concatenate(Instruction& instruction, std::vector<SliceDim> bounds) {
  const Instruction& whole = *instruction.operand(0);
  const int64_t dim = whole.attributes.dimensions[0];
  for (size_t i = 0; bounds[dim].start >= 0; ++i) {
    const int64_t size = whole.operand(i)->shape.dims[dim];
    if (bounds[dim].limit <= size) return slice(inner_operand(instruction, i), bounds);
    bounds[dim].start -= size;
    bounds[dim].limit -= size;
  }
  return {};
}

Value slice_pad(Instruction& instruction, std::vector<SliceDim> bounds) {
  const Value inner = inner_operand(instruction);
  bool is_inside = true;
  for (int64_t dim = 0; dim < inner.rank(); ++dim) {
    const hlo::PadDim& padding = instruction.operand(0)->attributes.padding[dim];
    const int64_t extent = (inner.size(dim) - 1) * (padding.interior + 1) + 1;
    SliceDim& bound = bounds[dim];
    bound.start -= padding.low;
    bound.limit -= padding.low;
    if (bound.limit <= 0 || bound.start >= extent) {
      return broadcast(inner_operand(instruction, 1), instruction.shape.dims);
    }
    is_inside &= padding.interior == 0 && bound.start >= 0 && bound.limit <= extent;
  }
  return is_inside ? slice(inner, bounds) : Value();
}

Value simplify_slice(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  const Dims& dims = instruction.shape.dims;
  if (x.dims() == dims) return x;
  std::vector<SliceDim> bounds = instruction.attributes.slice;
  for (size_t i = 0; i < dims.size(); ++i)
    bounds[i] = run(bounds[i].start, dims[i], bounds[i].stride);
  switch (x->opcode) {
    case Opcode::kSlice:
      for (size_t i = 0; i < dims.size(); ++i) {
        const SliceDim& outer = x->attributes.slice[i];
        bounds[i] = run(outer.start + bounds[i].start * outer.stride, dims[i],
                        bounds[i].stride * outer.stride);
      }
      return slice(inner_operand(instruction), bounds);
    case Opcode::kBroadcast: {
      std::vector<SliceDim> inner;
      for (const int64_t place : x->attributes.dimensions) inner.push_back(bounds[place]);
      return broadcast(slice(inner_operand(instruction), inner), dims, x->attributes.dimensions);
    }
    case Opcode::kConcatenate:
      return slice_concatenate(instruction, bounds);
    case Opcode::kPad:
      return slice_pad(instruction, bounds);
    default:
      return {};
  }
}

Value simplify_pad(Instruction& instruction) {
  const Value x = operand_of(instruction, 0);
  if (splat_scalar(x.get()) == instruction.operand(1)) {
    return broadcast(operand_of(instruction, 1), instruction.shape.dims);
  }
  std::vector<SliceDim> bounds;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const hlo::PadDim& padding = instruction.attributes.padding[dim];
    if (padding.low > 0 || padding.high > 0 || (padding.interior > 0 && x.size(dim) > 1)) return {};
    bounds.push_back({-padding.low, x.size(dim) + padding.high, 1});
  }
  return slice(x, bounds);
}

// Each slice of a concatenation searches its parts, so very many are better kept in a tree.
Value concatenate_in_groups(Instruction& instruction) {
  const int64_t dim = instruction.attributes.dimensions[0];
  Values groups;
  for (size_t first = 0; first < instruction.operands().size(); first += kPartsInGroup) {
    groups.push_back(concatenate(operands_of(instruction, first, kPartsInGroup), dim));
  }
  return concatenate(groups, dim);
}

Value simplify_concatenate(Instruction& instruction) {
  const auto& parts = instruction.operands();
  if (parts.size() == 1) return parts[0];
  if (parts.size() > kMaxParts) return concatenate_in_groups(instruction);
  Instruction* filler = splat_scalar(parts[0]);
  const auto is_same = [&](Instruction* part) { return splat_scalar(part) == filler; };
  if (filler == nullptr || !std::all_of(parts.begin(), parts.end(), is_same)) return {};
  return broadcast(Value(filler, &instruction), instruction.shape.dims);
}

Value simplify_iota(Instruction& instruction) {
  const Shape& shape = instruction.shape;
  const int64_t dim = instruction.attributes.dimensions[0];
  if (shape.dims[dim] == 1) return filled_like(&instruction, 0);
  return shape.rank() == 1 ? Value() : hlo::iota(&instruction, shape.dtype, shape.dims, dim);
}

}  // namespace

Value simplify_movement(Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kBroadcast:
      return simplify_broadcast(instruction);
    case kConcatenate:
      return simplify_concatenate(instruction);
    case kIota:
      return simplify_iota(instruction);
    case kPad:
      return simplify_pad(instruction);
    case kReshape:
      return simplify_reshape(instruction);
    case kReverse:
      return simplify_reverse(instruction);
    case kSlice:
      return simplify_slice(instruction);
    case kTranspose:
      return simplify_transpose(instruction);
    default:
      return {};
  }
}

}  // namespace jaxe::passes
