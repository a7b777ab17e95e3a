#include "runtime/core/buffer.h"

namespace jaxe::runtime {

Storage::Storage(const MemorySpace& space, int64_t size, char* data, std::shared_ptr<void> owner)
    : space_(space),
      size_(size),
      defined_(Event::succeeded()),
      data_(data),
      owner_(std::move(owner)) {}

char* Storage::allocate() {
  const std::lock_guard lock(mutex_);
  if (!data_) {
    block_ = space_.pool->allocate(size_);
    data_ = block_.data();
  }
  return data_;
}

bool Storage::take_over(StoragePtr& donor) {
  if (donor.use_count() != 1 || donor->space_.pool != space_.pool) return false;
  // Counting a reference up and down orders us after the threads that dropped theirs.
  StoragePtr(donor).reset();
  const std::lock_guard lock(mutex_);
  if (data_ || !donor->block_.data() || !donor->block_.may_be_overwritten()) return false;
  block_ = std::move(donor->block_);
  data_ = block_.data();
  donor.reset();
  return true;
}

StoragePtr Buffer::try_storage() const {
  const std::lock_guard lock(mutex_);
  return storage_;
}

StoragePtr Buffer::storage() const {
  StoragePtr storage = try_storage();
  if (!storage) invalid("Buffer has been deleted or donated.");
  return storage;
}

void Buffer::erase() {
  StoragePtr released;  // after the lock: an owner's destructor may do anything
  const std::lock_guard lock(mutex_);
  released.swap(storage_);
}

void Buffer::add_view() {
  StoragePtr viewed = storage();
  const std::lock_guard lock(mutex_);
  viewed_ = std::move(viewed);
  ++view_count_;
}

void Buffer::remove_view() {
  StoragePtr released;
  const std::lock_guard lock(mutex_);
  if (view_count_ == 0) invalid("the buffer has no external reference to drop");
  if (--view_count_ == 0) released.swap(viewed_);
}

}  // namespace jaxe::runtime
