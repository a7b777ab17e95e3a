#include "compiler/passes/tiling/splits.h"

#include <algorithm>

#include "compiler/hlo/inference.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

std::vector<Split> splits_of_dot(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  std::vector<Split> splits;
  const auto add = [&](int64_t left, int64_t right) {
    splits.push_back({std::ssize(splits), {left, right}});
  };
  for (size_t i = 0; i < dims.lhs_batch.size(); ++i) add(dims.lhs_batch[i], dims.rhs_batch[i]);
  for (const int64_t dim :
       hlo::free_dims(dot.operand(0)->shape, dims.lhs_contracting, dims.lhs_batch))
    add(dim, kWhole);
  for (const int64_t dim :
       hlo::free_dims(dot.operand(1)->shape, dims.rhs_contracting, dims.rhs_batch))
    add(kWhole, dim);
  for (size_t i = 0; is_float(dot.shape.dtype) && i < dims.lhs_contracting.size(); ++i)
    splits.push_back({kWhole, {dims.lhs_contracting[i], dims.rhs_contracting[i]}});
  return splits;
}

std::vector<Split> splits_of_reduce(const Instruction& reduce) {
  const bool is_sum = hlo::simple_combiner(*reduce.called[0]) == Opcode::kAdd &&
                      splat_value(reduce.operand(1)) == 0 && bit_width(reduce.shape.dtype) >= 32;
  std::vector<Split> splits;
  for (int64_t dim = 0, kept = 0; dim < reduce.operand(0)->shape.rank(); ++dim) {
    if (!contains(reduce.attributes.dimensions, dim)) {
      splits.push_back({kept++, {dim, kWhole}});
    } else if (is_sum) {
      splits.push_back({kWhole, {dim, kWhole}});
    }
  }
  return splits;
}

// Along the dimensions that it leaves as they are.
std::vector<Split> splits_of_reshape(const Dims& before, const Dims& after) {
  const Dims strides_before = row_major_strides(before);
  const Dims strides_after = row_major_strides(after);
  std::vector<Split> splits;
  for (int64_t dim = 0; dim < std::ssize(after); ++dim) {
    for (int64_t source = 0; source < std::ssize(before); ++source) {
      if (before[source] == after[dim] && strides_before[source] == strides_after[dim])
        splits.push_back({dim, {source}});
    }
  }
  return splits;
}

}  // namespace

std::vector<Split> splits_of(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  if (!instruction.shape.is_array()) return {};
  if (opcode == kDot) return splits_of_dot(instruction);
  if (opcode == kReduce) return splits_of_reduce(instruction);
  if (opcode == kReshape)
    return splits_of_reshape(instruction.operand(0)->shape.dims, instruction.shape.dims);
  const Dims& given = instruction.attributes.dimensions;
  std::vector<Split> splits;
  for (int64_t dim = 0; dim < instruction.shape.rank(); ++dim) {
    if (is_elementwise(opcode)) {
      splits.push_back({dim, Dims(instruction.operands().size(), dim)});
    } else if (opcode == kTranspose) {
      splits.push_back({dim, {given[dim]}});
    } else if (opcode == kBroadcast) {
      const int64_t source = std::ranges::find(given, dim) - given.begin();
      const bool varies =
          source < std::ssize(given) && instruction.operand(0)->shape.dims[source] > 1;
      splits.push_back({dim, {varies ? source : kWhole}});
    }
  }
  return splits;
}

}  // namespace jaxe::passes
