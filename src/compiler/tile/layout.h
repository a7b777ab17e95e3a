// Which work-item holds which element of a tile, and in which of its registers.
//
// A holder is four numbers: a sub-group, a lane in it, a fragment, and an element of that vector.
// Each number is cut into digits, and each digit steps along one dimension of the tile. Without
// sub-groups, neighbouring work-items stand in for the lanes of one.
#pragma once

#include <array>
#include <vector>

#include "base/mma.h"
#include "base/shape.h"
#include "compiler/kernel/builder.h"

namespace jaxe::tile {

using kernel::Builder;
using kernel::Index;
using kernel::Indices;

enum class Level : uint8_t { kElement, kFragment, kLane, kSubGroup };

// In place of a dimension: holders that differ in this digit have the same element.
constexpr int kReplicated = -1;

struct Digit {
  Level level;
  int64_t size;
  int dim;
  int64_t stride;

  bool is_in_registers() const { return level <= Level::kFragment; }
  bool operator==(const Digit&) const = default;
};

struct Holder {
  Index sub_group;
  Index lane;
  Index fragment;
  Index element;
};

struct Layout {
  // Digits may reach further. What lies beyond is computed, and never stored.
  Dims dims;
  std::vector<Digit> digits;  // of each level, the least significant first
  // The first element digit has this size, and its elements share a word.
  int packing = 1;

  int64_t count(Level level) const;
  int elements() const { return static_cast<int>(count(Level::kElement)); }
  // The elements that one work-item holds.
  int64_t registers() const { return count(Level::kElement) * count(Level::kFragment); }

  // This work-item, with all that is in its registers still to be chosen.
  Holder holder(Builder& builder) const;
  Indices index(const Holder& holder) const;
  // Of register number `number`, counted through all fragments.
  Indices index(Holder holder, int64_t number) const;

  bool operator==(const Layout&) const = default;
};

// For a matrix. Each of `items` work-items has vectors of `width` along `inner`, from `height`
// neighbouring lines. Neighbouring work-items have neighbouring vectors.
Layout blocked(const Dims& dims, int inner, int64_t items, int width, int height = 1);

// How a work-group's sums are shared out. Sizes are multiples of the instruction's.
struct MmaTiling {
  std::array<int64_t, 2> sub_groups{1, 1};  // down and across
  std::array<int64_t, 2> each{1, 1};        // the rows and columns of one

  int64_t size(int dim) const { return sub_groups[dim] * each[dim]; }
  int64_t sub_group_count() const { return sub_groups[0] * sub_groups[1]; }
};

// Rows by K, K by columns, and rows by columns.
Layout mma_a(const Mma& mma, const MmaTiling& tiling, int64_t k);
Layout mma_b(const Mma& mma, const MmaTiling& tiling, int64_t k);
Layout mma_acc(const Mma& mma, const MmaTiling& tiling);

// With size 1 along `dim`, which all the former holders of a line have.
Layout slice(Layout layout, int dim);
// The register of that slice for the line through one of the layout's.
int64_t register_in_slice(const Layout& layout, int dim, int64_t number);
// Of a matrix, in the same registers.
Layout transposed(Layout layout);

}  // namespace jaxe::tile
