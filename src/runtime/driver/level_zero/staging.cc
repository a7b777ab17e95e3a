#include "runtime/driver/level_zero/staging.h"

#include <algorithm>
#include <cstring>

namespace jaxe::driver::level_zero {

Staging::Staging(Context& context)
    : context_(context),
      moved_(context, 2),
      buffers_(static_cast<char*>(context.allocate(2 * kChunkBytes, MemoryKind::kHost))) {
  if (!buffers_) check(kOutOfHostMemory, "allocate pinned memory for a copy");
}

Staging::~Staging() { context_.release(buffers_); }

void Staging::upload(CommandList& list, char* destination, const char* source, int64_t size) {
  for (int64_t start = 0; start < size; start += kChunkBytes, ++turn_) {
    const int64_t bytes = std::min(kChunkBytes, size - start);
    char* staged = buffer(turn_);
    std::memcpy(staged, source + start, bytes);
    moved_[turn_ % 2].signal_by(
        [&](Handle event) { list.copy(destination + start, staged, bytes, event); });
  }
}

void Staging::download(CommandList& list, char* destination, const char* source, int64_t size) {
  const auto bytes_at = [&](int64_t start) { return std::min(kChunkBytes, size - start); };
  const auto fetch = [&](int64_t start, int64_t turn) {
    char* staged = buffer(turn);
    moved_[turn % 2].signal_by(
        [&](Handle event) { list.copy(staged, source + start, bytes_at(start), event); });
  };
  fetch(0, turn_);
  for (int64_t start = 0; start < size; start += kChunkBytes, ++turn_) {
    if (start + kChunkBytes < size) fetch(start + kChunkBytes, turn_ + 1);
    std::memcpy(destination + start, buffer(turn_), bytes_at(start));
  }
}

char* Staging::buffer(int64_t turn) {
  moved_[turn % 2].wait();
  return buffers_ + turn % 2 * kChunkBytes;
}

}  // namespace jaxe::driver::level_zero
