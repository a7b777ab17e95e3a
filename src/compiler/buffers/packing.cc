#include "compiler/buffers/packing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "program/program.h"

namespace jaxe::compiler {
namespace {

// Packing by size takes quadratic time.
constexpr size_t kMaxBlocksToPackBySize = 2000;
constexpr int64_t kLargestArena = int64_t{1} << 60;

template <typename Key>
std::vector<int> sorted_by(const std::vector<Block>& blocks, const Key& key) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return key(blocks[a]) < key(blocks[b]); });
  return order;
}

// Each block, the largest first, takes the lowest place that is free for all of its life.
Packing pack_by_size(const std::vector<Block>& blocks) {
  Packing packing = {std::vector<int64_t>(blocks.size())};
  std::vector<int> placed;  // by offset
  for (const int index : sorted_by(blocks, [](const Block& block) { return -block.bytes; })) {
    const Block& block = blocks[index];
    int64_t offset = 0;
    for (const int other : placed) {
      if (blocks[other].last < block.first || blocks[other].first > block.last) continue;
      if (packing.offsets[other] >= offset + block.bytes) break;
      offset = std::max(offset, packing.offsets[other] + blocks[other].bytes);
    }
    packing.offsets[index] = offset;
    packing.bytes = std::max(packing.bytes, offset + block.bytes);
    const auto is_lower = [&](int other) { return packing.offsets[other] < offset; };
    placed.insert(std::partition_point(placed.begin(), placed.end(), is_lower), index);
  }
  return packing;
}

// A best-fit allocator over one endless range.
class Heap {
 public:
  Heap() { add_gap(0, kLargestArena); }

  int64_t allocate(int64_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end())
      fail(ErrorCode::kResourceExhausted, "the program needs too much memory");
    const auto [size, offset] = *best;
    remove_gap(by_offset_.find(offset));
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      remove_gap(after);
    }
    auto before = by_offset_.lower_bound(offset);
    if (before != by_offset_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += before->second;
      remove_gap(before);
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void remove_gap(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// Allocates and releases the blocks as the program would.
Packing pack_by_time(const std::vector<Block>& blocks) {
  Packing packing = {std::vector<int64_t>(blocks.size())};
  const std::vector<int> deaths = sorted_by(blocks, [](const Block& block) { return block.last; });
  auto death = deaths.begin();
  Heap heap;
  for (const int index :
       sorted_by(blocks, [](const Block& block) { return std::pair(block.first, -block.bytes); })) {
    for (; blocks[*death].last < blocks[index].first; ++death) {
      heap.release(packing.offsets[*death], blocks[*death].bytes);
    }
    packing.offsets[index] = heap.allocate(blocks[index].bytes);
    packing.bytes = std::max(packing.bytes, packing.offsets[index] + blocks[index].bytes);
  }
  return packing;
}

}  // namespace

Packing pack(std::vector<Block> blocks) {
  for (Block& block : blocks)
    block.bytes = round_up(std::max<int64_t>(block.bytes, 1), program::kAlignment);
  Packing by_time = pack_by_time(blocks);
  if (blocks.size() > kMaxBlocksToPackBySize) return by_time;
  Packing by_size = pack_by_size(blocks);
  return by_size.bytes < by_time.bytes ? by_size : by_time;
}

}  // namespace jaxe::compiler
