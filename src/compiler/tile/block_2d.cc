#include "compiler/tile/block_2d.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::tile {
namespace {

constexpr int kLanes = 16;
constexpr int64_t kMaxRows = 32;
constexpr int64_t kMaxRowBytes = 64;
constexpr int64_t kTransposedRowBytes = 32;

// Along a line of the surface, and across lines.
using Offset = std::pair<int64_t, int64_t>;

// One message: `count` blocks side by side.
struct Message {
  const char* kind;
  int64_t unit_bytes;  // of what it counts columns in
  int64_t rows;
  int64_t columns;
  int64_t count;
};

struct Read {
  Message message;
  DType word;
  Offset size;                // in elements
  std::vector<Offset> given;  // to lane 0, in order
};

// What one sub-group holds.
Offset extent_of(const Layout& layout, int inner) {
  Dims extent{1, 1};
  for (const Digit& digit : layout.digits) {
    if (digit.level != Level::kSubGroup && digit.dim != kReplicated)
      extent[digit.dim] = std::max(extent[digit.dim], digit.size * digit.stride);
  }
  return {extent[inner], extent[1 - inner]};
}

std::optional<Read> choose_read(const Layout& layout, int inner, int64_t bytes) {
  std::vector<Digit> lanes = layout.digits;
  std::erase_if(lanes, [](const Digit& digit) { return digit.level != Level::kLane; });
  const auto lane = [](int64_t size, int dim, int64_t stride = 1) {
    return Digit{Level::kLane, size, dim, stride};
  };
  const auto [width, height] = extent_of(layout, inner);
  if (bytes > 4) return std::nullopt;
  if (lanes == std::vector{lane(kLanes, 1 - inner)}) {
    Read read{{"read_transpose", 4, kLanes, kTransposedRowBytes / 4, 1},
              DType::kU32,
              {kTransposedRowBytes / bytes, kLanes}};
    for (int64_t x = 0; x < read.size.first; ++x) read.given.emplace_back(x, 0);
    return width % read.size.first == 0 ? std::optional(read) : std::nullopt;
  }

  const bool packs_rows = layout.packing > 1 && layout.digits[0].dim != inner;
  const int64_t in_lane = bytes == 1 && !packs_rows ? 2 : 1;
  const bool takes_two_rows =
      bytes == 4 && lanes == std::vector{lane(kLanes / 2, inner), lane(2, 1 - inner)};
  if (!takes_two_rows && lanes != std::vector{lane(kLanes, inner, in_lane)}) return std::nullopt;
  const int64_t columns = takes_two_rows ? kLanes / 2 : kLanes * in_lane;
  const int64_t rows = std::gcd(height, kMaxRows);
  if (packs_rows && rows * bytes < 32) return std::nullopt;
  const int64_t count = std::gcd(width / columns, kMaxRowBytes / (columns * bytes));
  Read read{{packs_rows ? "read_transform" : "read", bytes, rows, columns, count},
            packs_rows || bytes == 4 ? DType::kU32 : DType::kU16,
            {columns * count, rows}};
  for (int64_t block = 0; block < count; ++block) {
    for (int64_t y = 0; y < rows; y += takes_two_rows ? 2 : 1) {
      for (int64_t x = 0; x < in_lane; ++x) read.given.emplace_back(block * columns + x, y);
    }
  }
  return read;
}

void send(Builder& builder, const Message& message, const Surface& surface, const Index& x,
          const Index& y, Value destination = {}) {
  const int64_t bytes = byte_width(surface.array.dtype);
  const int64_t width = surface.dims[surface.inner];
  const int64_t height = surface.dims[1 - surface.inner];
  const auto integer = [&](const Index& index) {
    return convert(evaluate(builder, index), DType::kS32);
  };
  const Value coordinates[] = {integer(x / (message.unit_bytes / bytes)), integer(y)};
  std::vector<Value> arguments{
      address(builder, surface.array.buffer, surface.first, (height - 1) * surface.pitch + width),
      integer(width * bytes), integer(height), integer(surface.pitch * bytes),
      make_vector(coordinates)};
  if (destination.is_set()) arguments.push_back(destination);
  builder.use(Features::of({Feature::kBlock2d}));
  builder.invoke(concat("intel_sub_group_2d_block_", message.kind, '_', message.unit_bytes * 8,
                        "b_", message.rows, 'r', message.columns, 'x', message.count, 'c'),
                 arguments, kernel::Scope::kSubGroup);
}

}  // namespace

bool Surface::allows_blocks() const {
  constexpr int64_t kLongestSide = 1 << 24;
  const int64_t bytes = byte_width(array.dtype);
  const int64_t width = dims[inner] * bytes;
  return known_multiple(first) * bytes % 64 == 0 && width >= 64 && width % 4 == 0 &&
         pitch * bytes % 16 == 0 && pitch >= dims[inner] && pitch * bytes <= kLongestSide &&
         dims[1 - inner] <= kLongestSide;
}

bool suits_blocks(const Layout& layout, int inner, DType dtype) {
  return choose_read(layout, inner, byte_width(dtype)).has_value();
}

Tile load(Builder& builder, Layout layout, const Surface& surface, const Indices& origin) {
  const int inner = surface.inner;
  const DType dtype = surface.array.dtype;
  const std::optional<Read> read = choose_read(layout, inner, byte_width(dtype));
  if (!read || !surface.allows_blocks()) internal("a tile cannot be read in 2D blocks");
  const int words =
      static_cast<int>(std::ssize(read->given) * byte_width(dtype) / byte_width(read->word));
  const Indices corner = layout.index({layout.holder(builder).sub_group});
  const auto [width, height] = extent_of(layout, inner);
  std::map<Offset, Element> found;
  for (int64_t y = 0; y < height; y += read->size.second) {
    for (int64_t x = 0; x < width; x += read->size.first) {
      const kernel::Buffer registers = builder.allocate(read->word, words);
      send(builder, read->message, surface, origin[inner] + corner[inner] + x,
           origin[1 - inner] + corner[1 - inner] + y, address(builder, registers, 0));
      std::vector<Element> elements;
      const int together = std::min(words, 8);
      for (int first = 0; first < words; first += together)
        append_unpacked(load_as(builder, registers, first, {read->word, together}), dtype,
                        elements);
      for (size_t i = 0; i < elements.size(); ++i)
        found[{x + read->given[i].first, y + read->given[i].second}] = elements[i];
    }
  }
  std::vector<Element> registers;
  for (int64_t number = 0; number < layout.registers(); ++number) {
    const Indices index = layout.index({}, number);
    registers.push_back(found.at({index[inner].constant(), index[1 - inner].constant()}));
  }
  return Tile::of(std::move(layout), registers);
}

void prefetch(Builder& builder, const Surface& surface, const Indices& origin, const Dims& dims) {
  const int inner = surface.inner;
  const int64_t bytes = byte_width(surface.array.dtype);
  const int64_t sub_groups = builder.function().attributes.group_size / kLanes;
  const int64_t across = ceil_div(dims[inner] * bytes, kMaxRowBytes);
  const int64_t rows = std::bit_floor<uint64_t>(std::clamp<int64_t>(
      dims[1 - inner] * across / sub_groups, 1, std::min(kMaxRows, dims[1 - inner])));
  const int64_t pieces = across * ceil_div(dims[1 - inner], rows);
  const int64_t count = bytes == 4 ? 1 : 2;
  const Message message{"prefetch", bytes, rows, kMaxRowBytes / bytes / count, count};
  for (int64_t first = 0; first < pieces; first += sub_groups) {
    const Index piece = (builder.sub_group() + first) % pieces;
    send(builder, message, surface, origin[inner] + piece % across * (kMaxRowBytes / bytes),
         origin[1 - inner] + piece / across * rows);
  }
}

}  // namespace jaxe::tile
