// A caching allocator over a driver's, so that a loop in its steady state makes no driver call and
// takes no page fault.
//
// Sizes are rounded up to classes, four to each doubling, and the block freed last is used first.
// A large block is an allocation of its own. Small ones of one class are cut from a shared one.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::runtime {

class MemoryPool;

// The most that a block of `size` bytes takes.
int64_t size_class(int64_t size);

// One driver allocation of a pool.
struct Segment {
  char* base = nullptr;
  int64_t block_bytes = 0;
  int64_t block_count = 0;
  int64_t blocks_in_use = 0;
  uint64_t last_use = 0;
};

// Owns a block of a pool, which it keeps alive. An empty one has no data.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block&& other) noexcept;
  ~Block();

  char* data() const { return data_; }
  std::span<char> extent() const { return {data_, static_cast<size_t>(segment_->block_bytes)}; }
  // Whether its holder may put another value in it.
  bool may_be_overwritten() const;

 private:
  friend class MemoryPool;
  void swap(Block& other) noexcept;

  std::shared_ptr<MemoryPool> pool_;
  Segment* segment_ = nullptr;
  char* data_ = nullptr;
};

// Speaks for those outside the runtime who know a block's address. Is called on any thread.
class BlockWatcher {
 public:
  // May take the block, which then does not return to its pool yet.
  virtual void before_release(Block& block) = 0;
  virtual bool may_overwrite(const Block& block) = 0;

 protected:
  ~BlockWatcher() = default;
};

// For all pools, from now on.
void watch_blocks(BlockWatcher& watcher);

inline bool is_inside(const void* pointer, std::span<const char> bytes) {
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(bytes.data()) <
         bytes.size();
}

struct MemoryStats {
  int64_t limit = 0;
  int64_t in_use = 0;
  int64_t peak_in_use = 0;
  int64_t held = 0;  // in use or cached
  int64_t peak_held = 0;
  int64_t largest_block = 0;
  int64_t allocation_count = 0;
};

class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(std::shared_ptr<driver::Device> device, driver::MemoryKind kind, int64_t limit);
  ~MemoryPool();

  // Aligned to 64 bytes, and a real address even for no bytes. Raises a resource-exhausted error
  // at the limit or the device's own, after giving back what is cached and waiting for frees.
  Block allocate(int64_t size);
  // For as long as `may_come` answers true, up to a limit, memory that has run out is waited for.
  void expect_frees_while(std::function<bool()> may_come) { frees_may_come_ = std::move(may_come); }

  MemoryStats stats() const;
  // Starts the peaks, the largest block and the count afresh.
  void clear_stats();

  // The block in use, of any pool, that `pointer` is inside. Empty if there is none.
  static std::span<char> find_block(const void* pointer);

 private:
  friend class Block;

  struct FreeBlock {
    Segment* segment;
    char* data;
  };

  // Empty if there is no room.
  Block try_allocate(int64_t size);
  void release(Segment& segment, char* data);
  void grow(int64_t block_bytes, std::vector<FreeBlock>& free_blocks);
  // Gives back unused segments, the longest unused first, until no more than `bytes` are held.
  void trim_to(int64_t bytes);
  static void trim_all();

  const std::shared_ptr<driver::Device> device_;
  const driver::MemoryKind kind_;
  std::function<bool()> frees_may_come_;
  mutable std::mutex mutex_;
  std::list<Segment> segments_;
  std::map<int64_t, std::vector<FreeBlock>> free_blocks_;  // by size class
  MemoryStats stats_;
  uint64_t clock_ = 0;
};

}  // namespace jaxe::runtime
