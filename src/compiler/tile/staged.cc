#include "compiler/tile/staged.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/text.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::tile {
namespace {

using kernel::Type;

// The widest access of one work-item, and the alignment of a sub-group's block.
constexpr int64_t kVectorBytes = 16;
constexpr int64_t kAllBanksBytes = 128;
constexpr int64_t kMaxBlockWords = 8;

std::string block_function(const char* direction, Type word) {
  return concat("intel_sub_group_block_", direction, word.scalar == DType::kU16 ? "_us" : "",
                word.lanes > 1 ? std::to_string(word.lanes) : "");
}

}  // namespace

StagedLayout::StagedLayout(const Layout& layout, int inner, int64_t element_bytes) {
  std::vector<Digit> rest = layout.digits;
  std::erase_if(rest, [](const Digit& digit) { return digit.dim == kReplicated; });
  // Takes the digits that `wanted` says, and of the last as much as keeps the size within `limit`.
  const auto take = [&](auto wanted, int64_t limit = INT64_MAX) {
    for (Digit& digit : rest) {
      if (!wanted(digit)) continue;
      const int64_t size = digit.size <= limit / size_
                               ? digit.size
                               : std::gcd(digit.size, std::max<int64_t>(limit / size_, 1));
      if (size > 1) steps_.push_back({{digit.level, size, digit.dim, digit.stride}, size_});
      size_ *= size;
      digit = {digit.level, digit.size / size, digit.dim, digit.stride * size};
    }
  };
  const auto lane = std::ranges::find(rest, Level::kLane, &Digit::level);
  const bool lanes_are_neighbours = lane != rest.end() && lane->dim == inner;
  take([](const Digit& digit) { return digit.level == Level::kElement; }, layout.packing);
  if (!lanes_are_neighbours) {
    take([&](const Digit& digit) { return digit.is_in_registers() && digit.dim == inner; },
         kVectorBytes / element_bytes);
  }
  take([](const Digit& digit) { return digit.level == Level::kLane; });
  int64_t line = 1;
  for (const Step& step : steps_) line *= step.digit.dim == inner ? step.digit.size : 1;
  take([&](const Digit& digit) { return digit.dim != inner; });

  // What is left along `inner` counts slabs. Each starts in the bank after those that the other
  // side's work-items touch in the one before.
  const int64_t slabs = ceil_div(layout.dims[inner], line);
  const int64_t touched = std::max(line * element_bytes, kAllBanksBytes / slabs);
  size_ = round_up(size_, ceil_div(kVectorBytes, element_bytes));
  if (touched < kAllBanksBytes && size_ * element_bytes % kAllBanksBytes == 0)
    size_ += round_up(touched, kVectorBytes) / element_bytes;
  take([](const Digit&) { return true; });
}

Index StagedLayout::position(const Indices& index) const {
  Index position;
  for (const auto& [digit, pitch] : steps_)
    position = position + index[digit.dim] / digit.stride % digit.size * pitch;
  return resolve(position);
}

Staged::Staged(Builder& builder, DType dtype, StagedLayout layout, Features features,
               int64_t buffers)
    : builder_(&builder),
      layout_(std::move(layout)),
      array_(
          kernel::Array::allocate(builder, dtype, layout_.size() * buffers, kernel::Space::kLocal)),
      has_block_io_(features.has(Feature::kLocalBlockIo) && dtype != DType::kPred &&
                    !is_complex(dtype) && bit_width(dtype) >= 8) {}

Staged Staged::buffer(const Index& number) const {
  Staged other = *this;
  other.offset_ = number * layout_.size();
  return other;
}

std::vector<Staged::Run> Staged::runs(const Layout& layout, const Indices& origin) const {
  const Holder holder = layout.holder(*builder_);
  const int64_t count = layout.registers();
  Indices positions;
  for (int64_t number = 0; number < count; ++number) {
    const Indices index = layout.index(holder, number);
    positions.push_back(offset_ + layout_.position({index[0] + origin[0], index[1] + origin[1]}));
  }
  const int64_t bytes = byte_width(array_.dtype);
  const int64_t packing = layout.packing;
  const int width = builder_->function().attributes.sub_group_size;

  // A block gives its words to the lanes in turn.
  const auto block_at = [&](int64_t first) -> Run {
    const Index start = positions[first] - holder.lane * packing;
    if (!has_block_io_ || width != layout.count(Level::kLane) || depends_on(start, holder.lane) ||
        (packing * bytes != 2 && packing * bytes != 4) ||
        known_multiple(start) * bytes % kVectorBytes != 0) {
      return {};
    }
    Run run{start};
    for (int64_t i = 0;
         i < std::min(kMaxBlockWords * packing, count - first) &&
         positions[first + i] == positions[first] + i / packing * packing * width + i % packing;
         ++i) {
      run.registers.push_back(first + i);
    }
    run.words = static_cast<int>(std::bit_floor(run.registers.size() / packing));
    run.registers.resize(run.words * packing);
    return run;
  };
  std::vector<Run> found;
  std::vector<bool> is_taken(count);
  const auto vector_at = [&](int64_t first) {
    Run run{positions[first]};
    for (int64_t next = first; next < count && std::ssize(run.registers) * bytes < kVectorBytes;
         next = std::find(positions.begin(), positions.end(), positions[next] + 1) -
                positions.begin()) {
      if (is_taken[next]) break;
      run.registers.push_back(next);
    }
    run.registers.resize(std::bit_floor(run.registers.size()));
    return run;
  };
  for (int64_t first = 0; first < count; ++first) {
    if (is_taken[first]) continue;
    Run run = block_at(first);
    if (run.words == 0) run = vector_at(first);
    for (const int64_t number : run.registers) is_taken[number] = true;
    found.push_back(std::move(run));
  }
  return found;
}

DType Staged::word_type(const Run& run) const {
  return integer_type(
      static_cast<int>(std::ssize(run.registers) / run.words * bit_width(array_.dtype)), false);
}

Value Staged::block_address(const Run& run) const {
  builder_->use(Features::of({Feature::kLocalBlockIo}));
  const int width = builder_->function().attributes.sub_group_size;
  return address(*builder_, array_.buffer, run.position, std::ssize(run.registers) * width,
                 word_type(run));
}

void Staged::store(const Tile& tile) const {
  const Indices last = tile.layout.index(
      {tile.layout.count(Level::kSubGroup) - 1, tile.layout.count(Level::kLane) - 1},
      tile.layout.registers() - 1);
  const bool has_copies = std::ranges::count(tile.layout.digits, kReplicated, &Digit::dim) > 0;
  if (has_copies || last[0].constant() >= tile.dims()[0] || last[1].constant() >= tile.dims()[1]) {
    return tile::store(tile, [&](const Indices& index, const Number& number) {
      array_.store(offset_ + layout_.position(index), number);
    });
  }
  const std::vector<Element> registers = tile.registers();
  for (const Run& run : runs(tile.layout, Indices(2))) {
    std::vector<Element> elements;
    for (const int64_t number : run.registers) elements.push_back(registers[number]);
    if (run.words == 0) {
      array_.store(run.position + builder_->lane(static_cast<int>(elements.size())),
                   gather(elements));
      continue;
    }
    const Value words = pack(elements, word_type(run));
    builder_->invoke(block_function("write", words.type()), {block_address(run), words},
                     kernel::Scope::kSubGroup, {.lanes = 0}, true);
  }
}

Tile Staged::load(Layout layout, const Indices& origin) const {
  std::vector<Element> registers(layout.registers());
  for (const Run& run : runs(layout, origin)) {
    const int count = static_cast<int>(run.registers.size());
    std::vector<Element> elements;
    if (run.words == 0) {
      const Number vector = array_.load(*builder_, run.position + builder_->lane(count));
      for (int lane = 0; lane < count; ++lane) elements.push_back({vector, lane});
    } else {
      const Type type{word_type(run), run.words};
      append_unpacked(builder_->invoke(block_function("read", type), {block_address(run)},
                                       kernel::Scope::kSubGroup, type, true),
                      array_.dtype, elements);
    }
    for (int i = 0; i < count; ++i) registers[run.registers[i]] = elements[i];
  }
  return Tile::of(std::move(layout), registers);
}

Number Staged::at(const Indices& index) const {
  return array_.load(*builder_, offset_ + layout_.position(index));
}

Tile convert_layout(const Tile& tile, int inner, Layout layout, Features features) {
  if (tile.layout == layout) return tile;
  Builder& builder = tile.builder();
  const Staged staged(builder, tile.dtype(), StagedLayout(layout, inner, byte_width(tile.dtype())),
                      features);
  staged.store(tile);
  builder.barrier();
  Tile result = staged.load(std::move(layout));
  builder.barrier();
  return result;
}

}  // namespace jaxe::tile
