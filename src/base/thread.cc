#include "base/thread.h"

#include <cstring>

#include "base/error.h"

namespace jaxe {
namespace {

// Where the stack's extent is unknown there is taken to be no room.
intptr_t find_stack_limit() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return INTPTR_MAX;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<intptr_t>(lowest);
}

}  // namespace

Thread::Thread(const char* name, std::function<void()> body, int64_t stack_bytes)
    : body_(std::move(body)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const auto start = [](void* self) -> void* {
    static_cast<Thread*>(self)->body_();
    return nullptr;
  };
  const int status = pthread_create(&handle_, &attributes, start, this);
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    fail(ErrorCode::kResourceExhausted, "cannot start a thread: ", std::strerror(status));
  }
  pthread_setname_np(handle_, name);
}

Thread::~Thread() { pthread_join(handle_, nullptr); }

int64_t stack_room() {
  thread_local const intptr_t limit = find_stack_limit();
  return reinterpret_cast<intptr_t>(__builtin_frame_address(0)) - limit;
}

}  // namespace jaxe
