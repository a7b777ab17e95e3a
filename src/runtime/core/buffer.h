// Arrays on a device.
//
// A Buffer is the user's handle, and can be deleted at any time. Tasks and outside views hold the
// Storage behind it. Storage gets its memory only when first used, so queued work holds none, and
// whoever holds the last reference may take that memory over: that is all there is to donation.
#pragma once

#include <memory>
#include <mutex>

#include "base/shape.h"
#include "runtime/core/device.h"

namespace jaxe::runtime {

class Storage {
 public:
  // The contents are valid once `defined` has succeeded.
  Storage(const MemorySpace& space, int64_t size, EventPtr defined)
      : space_(space), size_(size), defined_(std::move(defined)) {}
  // Someone else's memory, which stays valid as long as `owner` lives and is never written.
  Storage(const MemorySpace& space, int64_t size, char* data, std::shared_ptr<void> owner);

  const MemorySpace& space() const { return space_; }
  int64_t size() const { return size_; }
  const EventPtr& defined() const { return defined_; }

  // The address never changes once it has been asked for.
  char* data() {
    char* known = data_.load(std::memory_order_acquire);
    return known ? known : allocate();
  }

  // Takes the memory of `donor` and resets it, unless it is shared or this has memory already.
  bool take_over(std::shared_ptr<Storage>& donor);

 private:
  char* allocate();

  const MemorySpace& space_;
  const int64_t size_;
  const EventPtr defined_;
  std::atomic<char*> data_ = nullptr;
  std::mutex mutex_;
  Block block_;
  std::shared_ptr<void> owner_;
};

using StoragePtr = std::shared_ptr<Storage>;

class Buffer {
 public:
  Buffer(Shape shape, StoragePtr storage)
      : shape_(std::move(shape)), space_(storage->space()), storage_(std::move(storage)) {}

  const Shape& shape() const { return shape_; }
  const MemorySpace& space() const { return space_; }

  // Null once the buffer is deleted.
  StoragePtr try_storage() const;
  // Raises an error once the buffer is deleted.
  StoragePtr storage() const;
  void erase();

  // The contents stay where they are, unchanged, while an outside view of them exists.
  void add_view();
  void remove_view();

 private:
  const Shape shape_;
  const MemorySpace& space_;
  mutable std::mutex mutex_;
  StoragePtr storage_;
  StoragePtr viewed_;
  int view_count_ = 0;
};

}  // namespace jaxe::runtime
