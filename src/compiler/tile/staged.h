// A matrix tile in local memory, through which work-items exchange their elements.
#pragma once

#include "compiler/tile/tile.h"

namespace jaxe::tile {

// The order of the elements in memory. One side of the exchange has a layout that it is made for,
// and takes whole fragments by block accesses or by wide vectors. The other side has vectors along
// `inner`, and padding keeps those of neighbouring work-items in different banks.
class StagedLayout {
 public:
  StagedLayout(const Layout& layout, int inner, int64_t element_bytes);

  int64_t size() const { return size_; }
  Index position(const Indices& index) const;

 private:
  struct Step {
    Digit digit;
    int64_t pitch;
  };

  std::vector<Step> steps_;
  int64_t size_ = 1;
};

// The caller puts barriers between stores and loads.
class Staged {
 public:
  // `features` are those that it may use.
  Staged(Builder& builder, DType dtype, StagedLayout layout, Features features,
         int64_t buffers = 1);

  Staged buffer(const Index& number) const;

  void store(const Tile& tile) const;
  // The part that starts at `origin`.
  Tile load(Layout layout, const Indices& origin = Indices(2)) const;
  Number at(const Indices& index) const;

 private:
  // Some of a work-item's registers, in the order of their addresses.
  struct Run {
    Index position;
    std::vector<int64_t> registers;
    int words = 0;  // if the sub-group moves them as one block
  };

  std::vector<Run> runs(const Layout& layout, const Indices& origin) const;
  Value block_address(const Run& run) const;
  DType word_type(const Run& run) const;

  Builder* builder_;
  StagedLayout layout_;
  kernel::Array array_;
  Index offset_;
  bool has_block_io_;
};

// `inner` is the dimension along which the tile's own layout has its vectors.
Tile convert_layout(const Tile& tile, int inner, Layout layout, Features features);

}  // namespace jaxe::tile
