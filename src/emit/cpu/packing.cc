#include "emit/cpu/packing.h"

#include "kernel/arithmetic.h"

namespace jaxe::emit::cpu {

// Zipping the first half of the vectors with the second, once for each bit of the width.
std::vector<Value> transpose(std::vector<Value> vectors) {
  const int lanes = static_cast<int>(vectors.size());
  for (int done = 1; done < lanes; done *= 2) {
    std::vector<Value> zipped;
    for (int i = 0; i < lanes; ++i) {
      std::vector<int> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane)
        picks[lane] = (i % 2 * lanes + lane) / 2 + lane % 2 * lanes;
      zipped.push_back(shuffle(vectors[i / 2], vectors[i / 2 + lanes / 2], std::move(picks)));
    }
    vectors = std::move(zipped);
  }
  return vectors;
}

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

}  // namespace jaxe::emit::cpu
