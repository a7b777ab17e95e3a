// Cuts first along a matmul's batch, and then along its rows, until a slice fits the caches.
#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/tiling/tiled_loop.h"

namespace jaxe::passes {
namespace {

// Of a result's elements to its operands'. The layers of a network stay below it.
constexpr int64_t kMinGrowth = 4;

// In elements of the matmul's result.
struct Sizes {
  int64_t largest_whole;
  int64_t slice;
  int64_t min_rows;
};

Sizes sizes_for(const Target& target) {
  // A GPU's launches must each be long, and fill it.
  if (is_gpu(target)) return {int64_t{1} << 24, int64_t{1} << 23, 256};
  constexpr int64_t kLargest = int64_t{1} << 22;
  const int64_t slice = std::min(target.compute_units * target.l2_cache_bytes / 4, kLargest);
  return {std::max(kLargest, 2 * slice), slice, 128};
}

bool grows(const Instruction& instruction, int64_t largest_whole) {
  if (instruction.opcode != Opcode::kDot) return false;
  const int64_t count = instruction.shape.element_count();
  return count > largest_whole &&
         count >= kMinGrowth * (instruction.operand(0)->shape.element_count() +
                                instruction.operand(1)->shape.element_count());
}

// A divisor of the length, if one is near: a rest needs kernels of its own.
int64_t slice_size(const Instruction& matmul, int64_t dim, const Sizes& sizes) {
  const Dims& dims = matmul.shape.dims;
  const int64_t length = dims[dim];
  const std::vector<Split> splits = splits_of(matmul);
  const auto takes_whole = [&](int64_t each, size_t side) {
    return splits[each].operand_dims[side] == kWhole;
  };
  int64_t wanted = std::max<int64_t>(sizes.slice / (product(dims) / length), 1);
  for (const size_t side : {0, 1}) {
    if (!takes_whole(dim, side)) continue;
    int64_t other_rows = 1;
    for (int64_t each = 0; each < std::ssize(dims); ++each)
      other_rows *= each != dim && takes_whole(each, side) ? dims[each] : 1;
    wanted = std::max(wanted, ceil_div(sizes.min_rows, other_rows));
  }
  for (int64_t distance = 0; 2 * distance <= wanted; ++distance) {
    for (const int64_t size : {wanted - distance, wanted + distance}) {
      if (length % size == 0) return size;
    }
  }
  return wanted;
}

bool tile(Computation& computation, const Sizes& sizes);

bool tile_around(const Instruction& matmul, const Generated& generated, const Sizes& sizes) {
  Computation& computation = *matmul.parent();
  for (int64_t dim = 0; dim < matmul.shape.rank(); ++dim) {
    const int64_t length = matmul.shape.dims[dim];
    const int64_t size = slice_size(matmul, dim, sizes);
    const std::optional<Region> region =
        2 * size <= length ? find_region(matmul, dim, generated) : std::nullopt;
    if (!region) continue;
    bool has_changed = false;
    while (true) {
      TiledLoop loop(computation, *region, length);
      if (loop.is_empty()) break;
      tile(loop.build(size), {2 * sizes.slice, sizes.slice, sizes.min_rows});
      has_changed = true;
    }
    if (has_changed) return true;
  }
  return false;
}

bool tile(Computation& computation, const Sizes& sizes) {
  const auto is_candidate = [&](const Instruction* each) {
    return grows(*each, sizes.largest_whole);
  };
  for (bool has_changed = false;; has_changed = true) {
    std::vector<Instruction*> matmuls = computation.post_order();
    std::erase_if(matmuls, std::not_fn(is_candidate));
    if (matmuls.empty()) return has_changed;
    computation.remove_dead();
    const Generated generated(computation);
    if (std::ranges::none_of(matmuls, [&](const Instruction* each) {
          return tile_around(*each, generated, sizes);
        })) {
      return has_changed;
    }
  }
}

}  // namespace

bool tile_large_values(Module& module, const Target& target) {
  bool has_changed = false;
  for (Computation* computation : module.control_flow_computations())
    has_changed |= tile(*computation, sizes_for(target));
  module.remove_dead();
  return has_changed;
}

}  // namespace jaxe::passes
