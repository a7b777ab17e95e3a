// Reads of whole fragments from a matrix in global memory, by cl_intel_subgroup_2d_block_io. They
// need no local memory, and no masks: what lies beyond the matrix reads as zero.
#pragma once

#include "compiler/tile/tile.h"

namespace jaxe::tile {

// A matrix whose lines along `inner` are contiguous, and `pitch` elements apart.
struct Surface {
  kernel::Array array;
  Index first;  // the position of its first element
  Dims dims;
  int inner = 1;
  int64_t pitch = 0;

  // The extension leaves everything else undefined. Buffers are aligned to 64 bytes.
  bool allows_blocks() const;
};

// Whether some 2D block gives each lane what this layout wants it to have.
bool suits_blocks(const Layout& layout, int inner, DType dtype);

// The origin is not negative, and along `inner` a multiple of four bytes.
Tile load(Builder& builder, Layout layout, const Surface& surface, const Indices& origin);
// The sub-groups each ask for a part of the box. It may lie beyond the matrix.
void prefetch(Builder& builder, const Surface& surface, const Indices& origin, const Dims& dims);

}  // namespace jaxe::tile
