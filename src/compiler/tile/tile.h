// A small array that a work-group holds in its registers. It is a value of the kernel builder, and
// each op on it is lowered as it is made. This layer knows no HLO.
#pragma once

#include <functional>
#include <span>

#include "compiler/kernel/numbers.h"
#include "compiler/tile/layout.h"

namespace jaxe::tile {

using kernel::Number;
using kernel::Numbers;
using kernel::Value;

// One lane of a vector.
struct Element {
  Number vector;
  int lane = 0;
};

// The vector of these. It costs nothing if they already are one.
Number gather(std::span<const Element> elements);
// The same bits as a vector of `scalar`, which may hold more elements than a vector has lanes.
Value pack(std::span<const Element> elements, DType scalar);
void append_unpacked(Value words, DType dtype, std::vector<Element>& elements);

struct Tile {
  Layout layout;
  Numbers fragments;  // each of layout.elements() lanes

  static Tile of(Layout layout, std::span<const Element> registers);
  static Tile filled(Layout layout, const Number& number);

  DType dtype() const { return fragments[0].dtype; }
  const Dims& dims() const { return layout.dims; }
  Builder& builder() const { return fragments[0].value.builder(); }
  // What this work-item holds, in the order of Layout::index.
  std::vector<Element> registers() const;
};

// The source is given the index of a whole fragment, so it may compute as well as read, and
// compiler/kernel/memory.h chooses between a vector load and a gather.
Tile load(Builder& builder, Layout layout, const std::function<Number(const Indices&)>& source);
// The sink gets each element inside the tile's dims once.
void store(const Tile& tile, const std::function<void(const Indices&, const Number&)>& sink);

// An elementwise function of tiles that have one layout.
Tile map(std::span<const Tile> tiles, const std::function<Number(const Numbers&)>& function);
// From slice(layout, dim), with no exchange between work-items.
Tile broadcast(const Tile& tile, int dim, Layout layout);
// Only the layout changes.
Tile transpose(Tile tile);

// A tile that a loop carries.
class TileVariable {
 public:
  explicit TileVariable(const Tile& initial);
  Tile get() const;
  void set(const Tile& tile) const;

 private:
  Tile model_;
  kernel::NumberVariables words_;
};

}  // namespace jaxe::tile
