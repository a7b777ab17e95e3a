#include "compiler/tile/tile.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::tile {
namespace {

using kernel::below;

constexpr int kMaxLanes = 16;

Value gather_part(std::span<const Element> elements, Value Number::*part) {
  const Value first = elements.front().vector.*part;
  const Value last = elements.back().vector.*part;
  const int count = static_cast<int>(elements.size());
  std::vector<int> picks;
  bool is_run = true;
  for (const Element& element : elements) {
    const Value source = element.vector.*part;
    const bool is_first = source.id() == first.id();
    if (!is_first && (source.id() != last.id() || last.type() != first.type())) {
      return concatenate(gather_part(elements.first(count / 2), part),
                         gather_part(elements.subspan(count / 2), part));
    }
    is_run &= is_first && element.lane == elements[0].lane + std::ssize(picks);
    picks.push_back(element.lane + (is_first ? 0 : first.lanes()));
  }
  if (is_run) return take_lanes(first, elements[0].lane, count);
  if (std::ranges::equal(picks, iota_dims(int64_t{2} * first.lanes())))
    return concatenate(first, last);
  if (first.lanes() > 1) return shuffle(first, last, std::move(picks));
  std::vector<Value> lanes;
  for (const Element& element : elements) lanes.push_back(element.vector.*part);
  return make_vector(lanes);
}

// Whether it is the first of the work-items that have the same elements.
Value is_original(Builder& builder, const Layout& layout, const Holder& holder) {
  Value all = builder.boolean(true);
  std::array<Index, 2> rest{holder.lane, holder.sub_group};
  for (const Digit& digit : layout.digits) {
    if (digit.is_in_registers()) continue;
    Index& number = rest[digit.level == Level::kLane ? 0 : 1];
    if (digit.dim == kReplicated) all = all & within(builder, number % digit.size, {0, 0}).holds;
    number = number / digit.size;
  }
  return all;
}

Numbers as_words(const Tile& tile) { return map_parts(tile.fragments, kernel::in_words); }

}  // namespace

Number gather(std::span<const Element> elements) {
  const DType dtype = elements[0].vector.dtype;
  return {dtype, gather_part(elements, &Number::value),
          is_complex(dtype) ? gather_part(elements, &Number::imaginary) : Value()};
}

Value pack(std::span<const Element> elements, DType scalar) {
  if (elements.size() <= kMaxLanes) return reinterpret(gather(elements).value, scalar);
  const size_t half = elements.size() / 2;
  return concatenate(pack(elements.first(half), scalar), pack(elements.subspan(half), scalar));
}

void append_unpacked(Value words, DType dtype, std::vector<Element>& elements) {
  if (words.type().bytes() > kMaxLanes * byte_width(dtype)) {
    const int half = words.lanes() / 2;
    for (const int first : {0, half})
      append_unpacked(take_lanes(words, first, half), dtype, elements);
    return;
  }
  const Number vector = kernel::from_bits(dtype, reinterpret(words, kernel::bits_type(dtype)));
  for (int lane = 0; lane < vector.value.lanes(); ++lane) elements.push_back({vector, lane});
}

Tile Tile::of(Layout layout, std::span<const Element> registers) {
  Numbers fragments;
  for (size_t first = 0; first < registers.size(); first += layout.elements())
    fragments.push_back(gather(registers.subspan(first, layout.elements())));
  return {std::move(layout), std::move(fragments)};
}

Tile Tile::filled(Layout layout, const Number& number) {
  const Number fragment =
      map_parts(number, [&](Value part) { return splat(part, layout.elements()); });
  Numbers fragments(layout.count(Level::kFragment), fragment);
  return {std::move(layout), std::move(fragments)};
}

std::vector<Element> Tile::registers() const {
  std::vector<Element> all;
  for (const Number& fragment : fragments) {
    for (int lane = 0; lane < layout.elements(); ++lane) all.push_back({fragment, lane});
  }
  return all;
}

Tile load(Builder& builder, Layout layout, const std::function<Number(const Indices&)>& source) {
  Holder holder = layout.holder(builder);
  holder.element = builder.lane(layout.elements());
  Numbers fragments;
  for (int64_t number = 0; number < layout.count(Level::kFragment); ++number) {
    holder.fragment = number;
    fragments.push_back(map_parts(source(layout.index(holder)),
                                  [&](Value part) { return splat(part, layout.elements()); }));
  }
  return {std::move(layout), std::move(fragments)};
}

void store(const Tile& tile, const std::function<void(const Indices&, const Number&)>& sink) {
  Builder& builder = tile.builder();
  const Layout& layout = tile.layout;
  Holder holder = layout.holder(builder);
  // Returns false, and stores nothing, if an edge can pass through the vector.
  const auto store_whole = [&](const Number& number) {
    const Indices index = layout.index(holder);
    Value is_inside = is_original(builder, layout, holder);
    for (size_t dim = 0; dim < index.size(); ++dim)
      is_inside = is_inside & within(builder, index[dim], below(layout.dims[dim])).holds;
    if (is_inside.lanes() > 1) return false;
    builder.when(is_inside, 1, [&] { sink(index, number); });
    return true;
  };
  for (size_t number = 0; number < tile.fragments.size(); ++number) {
    holder.fragment = static_cast<int64_t>(number);
    holder.element = builder.lane(layout.elements());
    if (store_whole(tile.fragments[number])) continue;
    for (int lane = 0; lane < layout.elements(); ++lane) {
      holder.element = lane;
      store_whole(
          map_parts(tile.fragments[number], [&](Value part) { return take_lanes(part, lane); }));
    }
  }
}

Tile map(std::span<const Tile> tiles, const std::function<Number(const Numbers&)>& function) {
  Tile result{tiles[0].layout};
  for (const Tile& tile : tiles) {
    if (tile.layout != result.layout) internal("tiles of different layouts meet");
  }
  for (size_t number = 0; number < tiles[0].fragments.size(); ++number) {
    Numbers arguments;
    for (const Tile& tile : tiles) arguments.push_back(tile.fragments[number]);
    result.fragments.push_back(map_parts(
        function(arguments), [&](Value part) { return splat(part, result.layout.elements()); }));
  }
  return result;
}

Tile broadcast(const Tile& tile, int dim, Layout layout) {
  if (tile.layout != slice(layout, dim))
    internal("a tile is not a slice of what it is broadcast to");
  const std::vector<Element> sources = tile.registers();
  std::vector<Element> registers;
  for (int64_t number = 0; number < layout.registers(); ++number)
    registers.push_back(sources[register_in_slice(layout, dim, number)]);
  return Tile::of(std::move(layout), registers);
}

Tile transpose(Tile tile) {
  return {transposed(std::move(tile.layout)), std::move(tile.fragments)};
}

TileVariable::TileVariable(const Tile& initial)
    : model_(initial), words_(as_words(initial), widest(as_words(initial))) {}

Tile TileVariable::get() const {
  const DType scalar = model_.fragments[0].value.scalar();
  return {model_.layout,
          map_parts(words_.get(), [&](Value part) { return reinterpret(part, scalar); })};
}

void TileVariable::set(const Tile& tile) const {
  if (tile.layout != model_.layout) internal("a loop changes the layout of a tile");
  words_.set(as_words(tile));
}

}  // namespace jaxe::tile
