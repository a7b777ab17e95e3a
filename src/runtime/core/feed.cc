#include "runtime/core/feed.h"

#include <algorithm>

namespace jaxe::runtime {
namespace {

constexpr Feed::Seconds kTimeBetweenChecks{0.05};

struct OpenFeeds {
  std::mutex mutex;
  std::map<int64_t, std::shared_ptr<Feed>> by_id;
  int64_t count = 0;
};

OpenFeeds& open_feeds() {
  static auto* const feeds = new OpenFeeds;
  return *feeds;
}

[[noreturn]] void fail_as_closed() { fail(ErrorCode::kCancelled, "the feed has been closed"); }

}  // namespace

int64_t Feed::open(int64_t item_bytes, int64_t capacity, Seconds timeout) {
  const std::lock_guard lock(open_feeds().mutex);
  const int64_t id = ++open_feeds().count;
  open_feeds().by_id[id] = std::make_shared<Feed>(item_bytes, capacity, timeout);
  return id;
}

void Feed::close(int64_t id) {
  const std::lock_guard feeds_lock(open_feeds().mutex);
  const auto entry = open_feeds().by_id.extract(id);
  if (!entry) return;
  Feed& feed = *entry.mapped();
  const std::lock_guard lock(feed.mutex_);
  feed.is_closed_ = true;
  feed.changed_.notify_all();
}

std::shared_ptr<Feed> Feed::find(int64_t id) {
  const std::lock_guard lock(open_feeds().mutex);
  const auto found = open_feeds().by_id.find(id);
  if (found == open_feeds().by_id.end()) fail_as_closed();
  return found->second;
}

bool Feed::try_move(int device_id, bool puts, Parts parts, Seconds limit) {
  int64_t bytes = 0;
  for (const std::span<char> part : parts) bytes += std::ssize(part);
  if (bytes != item_bytes_) invalid("the feed's items have ", item_bytes_, " bytes, not ", bytes);

  std::unique_lock lock(mutex_);
  std::deque<std::string>& queue = queues_[device_id];
  const auto can_move = [&] {
    return is_closed_ || (puts ? std::ssize(queue) < capacity_ : !queue.empty());
  };
  if (!can_move() && !changed_.wait_for(lock, limit, can_move)) return false;
  if (is_closed_) fail_as_closed();
  if (puts) {
    std::string item;
    item.reserve(bytes);
    for (const std::span<char> part : parts) item.append(part.begin(), part.end());
    queue.push_back(std::move(item));
  } else {
    size_t offset = 0;
    for (const std::span<char> part : parts) {
      offset += queue.front().copy(part.data(), part.size(), offset);
    }
    queue.pop_front();
  }
  changed_.notify_all();
  return true;
}

void Feed::move_for_program(Device& device, bool puts, Parts parts) {
  if (try_move(device.id(), puts, parts, Seconds(0))) return;
  // The host may need this device to make the next item.
  const Stream::HostCall outside;
  const auto start = std::chrono::steady_clock::now();
  while (!try_move(device.id(), puts, parts, std::min(timeout_, kTimeBetweenChecks))) {
    device.stream().check_not_cancelled();
    if (std::chrono::steady_clock::now() - start < timeout_) continue;
    fail(ErrorCode::kDeadlineExceeded, puts ? "the outfeed" : "the infeed", " of device ",
         device.global_id(), " has been ", puts ? "full" : "empty", " for its timeout of ",
         static_cast<int64_t>(timeout_.count() * 1000), " ms");
  }
}

}  // namespace jaxe::runtime
