#include "compiler/codegen/cpu/packing.h"

#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen::cpu {

PackedTile PackedTile::allocate(Builder& builder, DType scalar, int64_t lines, int64_t length,
                                int lanes) {
  // Long lines are an odd number of vectors apart, so that they fall in different cache sets.
  const int64_t vectors = ceil_div(length, lanes);
  const int64_t pitch = (vectors > 4 ? vectors | 1 : vectors) * lanes;
  return {builder.allocate(scalar, round_up(lines, lanes) * pitch), lines, length, pitch, lanes};
}

Value PackedTile::load(Builder& builder, const Index& line, const Index& position) const {
  return kernel::load(builder, buffer, line * pitch + position);
}

void pack(Builder& builder, const PackedTile& tile, const TileSource& source) {
  const int64_t vectors = ceil_div(tile.length, tile.lanes);
  builder.loop(tile.lines, [&](const Index& line) {
    const auto copy = [&](const Index& vector) {
      const Index position = vector * tile.lanes + builder.lane(tile.lanes);
      store(tile.buffer, line * tile.pitch + position, source(line, position));
    };
    if (vectors > 4) return builder.loop(vectors, copy);
    for (int64_t vector = 0; vector < vectors; ++vector) copy(vector);
  });
}

void pack_transposed(Builder& builder, const PackedTile& tile, const TileSource& source) {
  const int lanes = tile.lanes;
  const Index lane = builder.lane(lanes);
  builder.loop(ceil_div(tile.length, lanes), [&](const Index& across) {
    builder.loop(ceil_div(tile.lines, lanes), [&](const Index& down) {
      std::vector<Value> square;
      for (int i = 0; i < lanes; ++i)
        square.push_back(splat(source(down * lanes + lane, across * lanes + i), lanes));
      square = transpose(std::move(square));
      for (int i = 0; i < lanes; ++i)
        store(tile.buffer, (down * lanes + i) * tile.pitch + across * lanes + lane, square[i]);
    });
  });
}

}  // namespace jaxe::codegen::cpu
