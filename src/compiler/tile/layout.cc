#include "compiler/tile/layout.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace jaxe::tile {
namespace {

constexpr int64_t kMaxElements = 16;

// Each digit along a dimension steps over all that came before it.
class LayoutBuilder {
 public:
  explicit LayoutBuilder(Dims dims, int packing = 1)
      : layout_{std::move(dims), {}, packing}, covered_(layout_.dims.size(), 1) {}

  LayoutBuilder& add(Level level, int64_t size, int dim) {
    // What a vector has no room for goes to further fragments.
    const int64_t room = kMaxElements / layout_.count(Level::kElement);
    if (level == Level::kElement && size > room)
      return add(level, room, dim).add(Level::kFragment, size / room, dim);
    if (size == 1) return *this;
    layout_.digits.push_back({level, size, dim, dim == kReplicated ? 0 : covered_[dim]});
    if (dim != kReplicated) covered_[dim] *= size;
    return *this;
  }

  Layout build() { return std::move(layout_); }

 private:
  Layout layout_;
  Dims covered_;
};

using enum Level;

}  // namespace

int64_t Layout::count(Level level) const {
  int64_t total = 1;
  for (const Digit& digit : digits) total *= digit.level == level ? digit.size : 1;
  return total;
}

Holder Layout::holder(Builder& builder) const {
  // A compiler knows that a sub-group's number is the same in all of its lanes.
  const int width = builder.function().attributes.sub_group_size;
  const Index item =
      width == 0 ? builder.work_item() : builder.sub_group() * width + builder.sub_group_item();
  return {item / count(kLane), item % count(kLane)};
}

Indices Layout::index(const Holder& holder) const {
  std::array<Index, 4> rest{holder.element, holder.fragment, holder.lane, holder.sub_group};
  Indices index(dims.size());
  for (const Digit& digit : digits) {
    Index& number = rest[static_cast<size_t>(digit.level)];
    if (digit.dim != kReplicated)
      index[digit.dim] = index[digit.dim] + number % digit.size * digit.stride;
    number = number / digit.size;
  }
  for (Index& each : index) each = resolve(each);
  return index;
}

Indices Layout::index(Holder holder, int64_t number) const {
  holder.fragment = number / elements();
  holder.element = number % elements();
  return index(holder);
}

Layout blocked(const Dims& dims, int inner, int64_t items, int width, int height) {
  const int outer = 1 - inner;
  const int64_t vectors = ceil_div(dims[inner], width);
  const int64_t along = std::gcd(items, static_cast<int64_t>(std::bit_ceil<uint64_t>(vectors)));
  return LayoutBuilder(dims)
      .add(kElement, width, inner)
      .add(kFragment, height, outer)
      .add(kLane, along, inner)
      .add(kLane, items / along, outer)
      .add(kFragment, ceil_div(vectors, along), inner)
      .add(kFragment, ceil_div(dims[outer], items / along * height), outer)
      .build();
}

Layout mma_a(const Mma& mma, const MmaTiling& tiling, int64_t k) {
  const int words = mma.k / mma.a_packing;
  LayoutBuilder layout({tiling.size(0), k}, mma.a_packing);
  layout.add(kElement, mma.a_packing, 1);
  if (mma.kind == Mma::Kind::kPlain) {
    layout.add(kElement, words, 1).add(kLane, mma.n, kReplicated).add(kFragment, mma.m, 0);
  } else {
    layout.add(kLane, words, 1)
        .add(kLane, mma.n / words, 0)
        .add(kElement, mma.m * words / mma.n, 0);
  }
  return layout.add(kFragment, tiling.each[0] / mma.m, 0)
      .add(kFragment, k / mma.k, 1)
      .add(kSubGroup, tiling.sub_groups[1], kReplicated)
      .add(kSubGroup, tiling.sub_groups[0], 0)
      .build();
}

Layout mma_b(const Mma& mma, const MmaTiling& tiling, int64_t k) {
  return LayoutBuilder({k, tiling.size(1)}, mma.b_packing)
      .add(kElement, mma.b_packing, 0)
      .add(kElement, mma.k / mma.b_packing, 0)
      .add(kLane, mma.n, 1)
      .add(kFragment, tiling.each[1] / mma.n, 1)
      .add(kFragment, k / mma.k, 0)
      .add(kSubGroup, tiling.sub_groups[1], 1)
      .add(kSubGroup, tiling.sub_groups[0], kReplicated)
      .build();
}

Layout mma_acc(const Mma& mma, const MmaTiling& tiling) {
  return LayoutBuilder({tiling.size(0), tiling.size(1)})
      .add(kElement, mma.m, 0)
      .add(kLane, mma.n, 1)
      .add(kFragment, tiling.each[1] / mma.n, 1)
      .add(kFragment, tiling.each[0] / mma.m, 0)
      .add(kSubGroup, tiling.sub_groups[1], 1)
      .add(kSubGroup, tiling.sub_groups[0], 0)
      .build();
}

Layout slice(Layout layout, int dim) {
  layout.dims[dim] = 1;
  layout.packing = 1;
  std::erase_if(layout.digits,
                [&](const Digit& digit) { return digit.dim == dim && digit.is_in_registers(); });
  for (Digit& digit : layout.digits) {
    if (digit.dim == dim) digit = {digit.level, digit.size, kReplicated, 0};
  }
  return layout;
}

int64_t register_in_slice(const Layout& layout, int dim, int64_t number) {
  int64_t result = 0;
  int64_t weight = 1;
  for (const Level level : {kElement, kFragment}) {
    for (const Digit& digit : layout.digits) {
      if (digit.level != level) continue;
      if (digit.dim != dim)
        result += number % digit.size * std::exchange(weight, weight * digit.size);
      number /= digit.size;
    }
  }
  return result;
}

Layout transposed(Layout layout) {
  std::swap(layout.dims[0], layout.dims[1]);
  for (Digit& digit : layout.digits) {
    if (digit.dim != kReplicated) digit.dim = 1 - digit.dim;
  }
  return layout;
}

}  // namespace jaxe::tile
