#include "compiler/fusion/window_list.h"

#include <algorithm>
#include <bit>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {
namespace {

using hlo::Direction;
using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

// For each window, its start in each dimension of the index map and then in each batching
// dimension.
Values coordinates(const Instruction& scatter, const Dims& listing) {
  const hlo::IndexingDims& indexing = scatter.attributes.indexing;
  const Value starts = convert(operand_of(scatter, scatter.operands().size() / 2), DType::kS64);
  Values result;
  for (int64_t i = 0; i < std::ssize(indexing.index_map); ++i) {
    const bool has_vector_dim = indexing.index_vector_dim < starts.rank();
    result.push_back(
        reshape(has_vector_dim ? slice_in_dim(starts, indexing.index_vector_dim, i, i + 1) : starts,
                listing));
  }
  for (const int64_t dim : indexing.indices_batching_dims) {
    result.push_back(
        iota(starts, DType::kS64, listing, dim > indexing.index_vector_dim ? dim - 1 : dim));
  }
  return result;
}

}  // namespace

Dims indexed_dims(const Instruction& scatter) {
  return joined(scatter.attributes.indexing.index_map,
                scatter.attributes.indexing.operand_batching_dims);
}

Dims listing_dims(const Instruction& scatter) {
  return other_dims(scatter.operands().back()->shape.rank(),
                    scatter.attributes.indexing.window_dims);
}

WindowList WindowList::of(const Instruction& scatter) {
  const Dims& window_dims = scatter.attributes.indexing.window_dims;
  const Dims& update_dims = scatter.operands().back()->shape.dims;
  const Dims listing = pick(update_dims, listing_dims(scatter));
  const int64_t count = product(listing);
  const Dims sizes = pick(result_dims(scatter), indexed_dims(scatter));
  const Dims strides = row_major_strides(sizes);
  const DType key_type =
      std::max(product(sizes), count) < (int64_t{1} << 31) ? DType::kS32 : DType::kS64;

  const Values parts = coordinates(scatter, listing);
  Value key = filled_like(parts[0], 0);
  Value is_inside = filled(key, Shape::array(DType::kPred, listing), 1);
  for (size_t i = 0; i < parts.size(); ++i) {
    key = key + parts[i] * static_cast<double>(strides[i]);
    is_inside = is_inside & compare(Direction::kGe, parts[i], 0) &
                compare(Direction::kLt, parts[i], static_cast<double>(sizes[i]));
  }
  WindowList list{
      reshape(convert(select(is_inside, key, filled_like(key, -1)), key_type), {count})};
  for (const Value updates : operands_of(scatter, scatter.operands().size() / 2 + 1)) {
    list.rows.push_back(reshape(transpose(updates, joined(listing_dims(scatter), window_dims)),
                                joined({count}, pick(update_dims, window_dims))));
  }
  return list;
}

// The mask also tells a sort by radix how few bits there are.
WindowList WindowList::sorted(const Instruction& scatter) const {
  const auto places =
      static_cast<uint64_t>(product(pick(result_dims(scatter), indexed_dims(scatter))));
  const auto mask = static_cast<double>(std::bit_ceil(places + 1) - 1);
  const Shape element = Shape::array(keys.dtype());
  hlo::Computation* comparator = make_computation(
      keys, "precedes", {element, element, element, element},
      [&](const Values& p) { return compare(Direction::kLt, p[0] & mask, p[1] & mask); });
  const Value both = build(keys, Opcode::kSort, {keys, iota(keys, keys.dtype(), {count()}, 0)},
                           {.dimensions = {0}, .is_stable = true}, {}, {comparator});
  WindowList list{hlo::element(both, 0)};
  for (const Value each : rows) list.rows.push_back(take_rows(each, hlo::element(both, 1)));
  return list;
}

Value WindowList::apply(const Instruction& scatter, const Values& arrays,
                        hlo::IndexingDims promises) const {
  const hlo::IndexingDims& old = scatter.attributes.indexing;
  const Dims sizes = pick(result_dims(scatter), indexed_dims(scatter));
  const Dims strides = row_major_strides(sizes);
  const Value column = reshape(keys, {count(), 1});
  Values starts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Value digit = hlo::elementwise(
        Opcode::kRemainder, {column / static_cast<double>(strides[i]),
                             scalar(keys, keys.dtype(), static_cast<double>(sizes[i]))});
    starts.push_back(select(compare(Direction::kLt, column, 0), column, digit));
  }
  Values operands = arrays;
  operands.push_back(concatenate(starts, 1));
  operands.insert(operands.end(), rows.begin(), rows.end());
  hlo::IndexingDims indexing = std::move(promises);
  indexing.window_dims = other_dims(rows[0].rank(), Dims{0});
  indexing.collapsed_dims = joined(old.collapsed_dims, old.operand_batching_dims);
  std::sort(indexing.collapsed_dims.begin(), indexing.collapsed_dims.end());
  indexing.index_map = indexed_dims(scatter);
  indexing.index_vector_dim = 1;
  return build(keys, Opcode::kScatter, operands, {.indexing = indexing}, {}, scatter.called);
}

}  // namespace jaxe::fusion
