#include "compiler/fusion/sort_scatters.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {
namespace {

using hlo::Direction;
using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

// So few windows are as soon applied one after another.
constexpr int64_t kMaxUnsortedWindows = 32;

Dims listing_dims(const Instruction& scatter) {
  return other_dims(scatter.operands().back()->shape.rank(),
                    scatter.attributes.indexing.window_dims);
}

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

// JAX sets the flag when each index array is sorted by itself, as in x.at[i[:, None], j], and keeps
// it when it clips the coordinates one by one. The flag also says nothing of batching dimensions,
// which set equal destinations apart unless they are the outermost.
void drop_weak_sorted_flags(hlo::Computation& computation) {
  for (Instruction* instruction : computation.post_order()) {
    if (instruction->opcode != Opcode::kScatter) continue;
    hlo::IndexingDims& indexing = instruction->attributes.indexing;
    const Dims& batching = indexing.indices_batching_dims;
    const bool batches_lead =
        std::ranges::all_of(batching, [&](int64_t dim) { return dim < std::ssize(batching); });
    if (indexing.index_map.size() > 1 || !batches_lead) indexing.indices_are_sorted = false;
  }
}

bool is_worth_sorting(const Instruction& instruction) {
  const hlo::IndexingDims& indexing = instruction.attributes.indexing;
  return instruction.opcode == Opcode::kScatter && !indexing.unique_indices &&
         !indexing.indices_are_sorted && !indexing.index_map.empty() &&
         has_aligned_windows(instruction) &&
         product(pick(instruction.operands().back()->shape.dims, listing_dims(instruction))) >
             kMaxUnsortedWindows;
}

Value sort_windows(const Instruction& scatter) {
  const hlo::IndexingDims& old = scatter.attributes.indexing;
  const Dims& update_dims = scatter.operands().back()->shape.dims;
  const Dims listing = pick(update_dims, listing_dims(scatter));
  const int64_t count = product(listing);
  const Dims indexed = joined(old.index_map, old.operand_batching_dims);
  const Dims sizes = pick(result_dims(scatter), indexed);
  const Dims strides = row_major_strides(sizes);
  const DType key_type =
      std::max(product(sizes), count) < (int64_t{1} << 31) ? DType::kS32 : DType::kS64;

  // The key numbers the destination, and is -1 for a window that is dropped.
  const Values parts = coordinates(scatter, listing);
  Value key = filled_like(parts[0], 0);
  Value is_inside = filled(key, Shape::array(DType::kPred, listing), 1);
  for (size_t i = 0; i < parts.size(); ++i) {
    key = key + parts[i] * static_cast<double>(strides[i]);
    is_inside = is_inside & compare(Direction::kGe, parts[i], 0) &
                compare(Direction::kLt, parts[i], static_cast<double>(sizes[i]));
  }
  key = reshape(convert(select(is_inside, key, filled_like(key, -1)), key_type), {count});
  const Shape element = Shape::array(key_type);
  hlo::Computation* comparator =
      make_computation(key, "precedes", {element, element, element, element},
                       [](const Values& p) { return compare(Direction::kLt, p[0], p[1]); });
  const Value sorted = build(key, Opcode::kSort, {key, iota(key, key_type, {count}, 0)},
                             {.dimensions = {0}, .is_stable = true}, {}, {comparator});

  const Value keys = reshape(hlo::element(sorted, 0), {count, 1});
  Values starts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Value digit = hlo::elementwise(Opcode::kRemainder,
                                         {keys / static_cast<double>(strides[i]),
                                          scalar(key, key_type, static_cast<double>(sizes[i]))});
    starts.push_back(select(compare(Direction::kLt, keys, 0), keys, digit));
  }
  const size_t arrays = scatter.operands().size() / 2;
  Values operands = operands_of(scatter, 0, arrays);
  operands.push_back(concatenate(starts, 1));
  const Dims row_dims = joined({count}, pick(update_dims, old.window_dims));
  for (const Value updates : operands_of(scatter, arrays + 1)) {
    const Value rows =
        reshape(transpose(updates, joined(listing_dims(scatter), old.window_dims)), row_dims);
    operands.push_back(take_rows(rows, hlo::element(sorted, 1)));
  }
  hlo::IndexingDims indexing{other_dims(std::ssize(row_dims), Dims{0}),
                             joined(old.collapsed_dims, old.operand_batching_dims), indexed, 1};
  std::sort(indexing.collapsed_dims.begin(), indexing.collapsed_dims.end());
  indexing.indices_are_sorted = true;
  return build(key, Opcode::kScatter, operands, {.indexing = indexing}, {}, scatter.called);
}

}  // namespace jaxe::fusion
