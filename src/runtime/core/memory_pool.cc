#include "runtime/core/memory_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/shape.h"
#include "program/program.h"
#include "runtime/driver/free_memory.h"

namespace jaxe::runtime {
namespace {

constexpr int64_t kSharedSegmentBytes = int64_t{256} << 10;
// The cache may always hold this much, and beyond it half of the peak in use.
constexpr int64_t kSpareBytes = int64_t{256} << 20;
// The work that holds the memory may itself be waiting for whoever asks.
constexpr std::chrono::seconds kLongestWait{10};
constexpr std::chrono::milliseconds kPause{1};

std::atomic<BlockWatcher*> block_watcher = nullptr;

struct LivePools {
  std::mutex mutex;
  std::set<MemoryPool*> all;
};

LivePools& live_pools() {
  static auto* const pools = new LivePools;
  return *pools;
}

}  // namespace

void watch_blocks(BlockWatcher& watcher) { block_watcher = &watcher; }

int64_t size_class(int64_t size) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
  return round_up(std::max<int64_t>(size, 1), std::max(step, program::kAlignment));
}

Block& Block::operator=(Block&& other) noexcept {
  Block(std::move(other)).swap(*this);
  return *this;
}

Block::~Block() {
  if (BlockWatcher* watcher = block_watcher; watcher && pool_) watcher->before_release(*this);
  if (pool_) pool_->release(*segment_, data_);
}

bool Block::may_be_overwritten() const {
  BlockWatcher* watcher = block_watcher;
  return !watcher || watcher->may_overwrite(*this);
}

void Block::swap(Block& other) noexcept {
  pool_.swap(other.pool_);
  std::swap(segment_, other.segment_);
  std::swap(data_, other.data_);
}

MemoryPool::MemoryPool(std::shared_ptr<driver::Device> device, driver::MemoryKind kind,
                       int64_t limit)
    : device_(std::move(device)), kind_(kind), stats_{.limit = limit} {
  const std::lock_guard lock(live_pools().mutex);
  live_pools().all.insert(this);
  driver::set_cache_releaser(trim_all);
}

MemoryPool::~MemoryPool() {
  const std::lock_guard lock(live_pools().mutex);
  live_pools().all.erase(this);
  trim_to(0);
}

Block MemoryPool::allocate(int64_t size) {
  if (Block block = try_allocate(size); block.data()) return block;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  const bool could_fit = frees_may_come_ && size <= stats().limit;
  // One quiet round may only be the gap between a task and another that waited for it.
  for (int quiet_rounds = 0;
       could_fit && quiet_rounds < 2 && std::chrono::steady_clock::now() < deadline;) {
    quiet_rounds = frees_may_come_() ? 0 : quiet_rounds + 1;
    std::this_thread::sleep_for(kPause);
    if (Block block = try_allocate(size); block.data()) return block;
  }
  const MemoryStats now = stats();
  fail(ErrorCode::kResourceExhausted, "out of ", kind_ == driver::MemoryKind::kHost ? "host " : "",
       "memory: cannot allocate ", size, " bytes, with ", now.in_use, " in use and a limit of ",
       now.limit, size <= now.limit - now.in_use ? ". Other programs may hold the rest" : "");
}

Block MemoryPool::try_allocate(int64_t size) {
  const std::lock_guard lock(mutex_);
  const int64_t room = stats_.limit - stats_.in_use;
  const int64_t aligned = round_up(std::clamp<int64_t>(size, 1, room + 1), program::kAlignment);
  // Rounding must not refuse what fits.
  const int64_t bytes = size_class(aligned) <= room ? size_class(aligned) : aligned;
  std::vector<FreeBlock>& free_blocks = free_blocks_[bytes];
  if (bytes <= room && free_blocks.empty()) grow(bytes, free_blocks);
  if (bytes > room || free_blocks.empty()) return {};
  Block block;
  block.pool_ = shared_from_this();
  block.segment_ = free_blocks.back().segment;
  block.data_ = free_blocks.back().data;
  free_blocks.pop_back();
  ++block.segment_->blocks_in_use;
  ++stats_.allocation_count;
  stats_.in_use += bytes;
  stats_.peak_in_use = std::max(stats_.peak_in_use, stats_.in_use);
  stats_.largest_block = std::max(stats_.largest_block, bytes);
  return block;
}

MemoryStats MemoryPool::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void MemoryPool::clear_stats() {
  const std::lock_guard lock(mutex_);
  stats_ = {.limit = stats_.limit,
            .in_use = stats_.in_use,
            .peak_in_use = stats_.in_use,
            .held = stats_.held,
            .peak_held = stats_.held};
}

std::span<char> MemoryPool::find_block(const void* pointer) {
  const std::lock_guard pools_lock(live_pools().mutex);
  for (MemoryPool* pool : live_pools().all) {
    const std::lock_guard lock(pool->mutex_);
    for (const Segment& segment : pool->segments_) {
      const auto size = static_cast<size_t>(segment.block_bytes);
      if (!is_inside(pointer, {segment.base, size * segment.block_count})) continue;
      char* data = segment.base + (static_cast<const char*>(pointer) - segment.base) / size * size;
      for (const FreeBlock& free : pool->free_blocks_[segment.block_bytes]) {
        if (free.data == data) return {};
      }
      return {data, size};
    }
  }
  return {};
}

void MemoryPool::release(Segment& segment, char* data) {
  const std::lock_guard lock(mutex_);
  free_blocks_[segment.block_bytes].push_back({&segment, data});
  --segment.blocks_in_use;
  segment.last_use = ++clock_;
  stats_.in_use -= segment.block_bytes;
}

void MemoryPool::grow(int64_t block_bytes, std::vector<FreeBlock>& free_blocks) {
  const int64_t count = std::max<int64_t>(1, kSharedSegmentBytes / block_bytes);
  const int64_t bytes = count * block_bytes;
  const int64_t peak = std::max(stats_.peak_in_use, stats_.in_use + bytes);
  trim_to(std::min(stats_.limit, peak + std::max(kSpareBytes, peak / 2)) - bytes);
  // Other processes may have taken more since the limit was set.
  if (kind_ == driver::MemoryKind::kDevice && bytes > device_->free_bytes().value_or(bytes))
    trim_to(0);
  void* base = device_->allocate(bytes, kind_);
  if (!base) {
    trim_to(0);
    base = device_->allocate(bytes, kind_);
    if (!base) return;
  }
  Segment& segment = segments_.emplace_back(Segment{static_cast<char*>(base), block_bytes, count});
  for (int64_t index = count - 1; index >= 0; --index) {
    free_blocks.push_back({&segment, segment.base + index * block_bytes});
  }
  stats_.held += bytes;
  stats_.peak_held = std::max(stats_.peak_held, stats_.held);
}

void MemoryPool::trim_all() {
  const std::lock_guard pools_lock(live_pools().mutex);
  for (MemoryPool* pool : live_pools().all) {
    const std::lock_guard lock(pool->mutex_);
    pool->trim_to(0);
  }
}

void MemoryPool::trim_to(int64_t bytes) {
  if (stats_.held <= bytes) return;
  segments_.sort([](const Segment& a, const Segment& b) { return a.last_use < b.last_use; });
  for (auto next = segments_.begin(); next != segments_.end() && stats_.held > bytes;) {
    const auto segment = next++;
    if (segment->blocks_in_use > 0) continue;
    std::erase_if(free_blocks_[segment->block_bytes],
                  [&](const FreeBlock& block) { return block.segment == &*segment; });
    device_->release(segment->base);
    stats_.held -= segment->block_bytes * segment->block_count;
    segments_.erase(segment);
  }
}

}  // namespace jaxe::runtime
