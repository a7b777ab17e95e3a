// The host's ends of infeeds and outfeeds. Python's half is in _feeds.py.

#include "plugin/bindings/export.h"
#include "runtime/core/feed.h"

namespace jaxe::bindings {

using runtime::Feed;

JAXE_BINDING int64_t jaxe_private_open_feed(int64_t item_bytes, int64_t capacity, double timeout) {
  return Feed::open(item_bytes, capacity, Feed::Seconds(timeout));
}

JAXE_BINDING void jaxe_private_close_feed(int64_t id) { Feed::close(id); }

JAXE_BINDING const char* jaxe_private_move_item(int64_t id, int device_id, bool puts, char* item,
                                                double limit, bool* has_moved) {
  return message_of([&] {
    const std::shared_ptr<Feed> feed = Feed::find(id);
    const std::span<char> whole(item, feed->item_bytes());
    *has_moved = feed->try_move(device_id, puts, {&whole, 1}, Feed::Seconds(limit));
  });
}

}  // namespace jaxe::bindings
