#include "runtime/ipc/channel.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <set>

#include "base/error.h"

namespace jaxe::ipc {
namespace {

// The other process may be stopped.
constexpr timeval kPatience{.tv_sec = 30};

// The sockets on which this process answers. A forked child has no thread to answer with, so it
// closes them: otherwise they would outlive the parent's, and the other side would wait on them.
struct Answering {
  std::mutex mutex;
  std::set<int> descriptors;
};

Answering& answering() {
  static auto* const state = [] {
    pthread_atfork([] { answering().mutex.lock(); }, [] { answering().mutex.unlock(); },
                   [] {
                     for (const int each : std::exchange(answering().descriptors, {})) close(each);
                     answering().mutex.unlock();
                   });
    return new Answering;
  }();
  return *state;
}

template <typename Open>
File open_to_answer(Open open) {
  const std::lock_guard lock(answering().mutex);
  const int descriptor = open();
  if (descriptor >= 0) answering().descriptors.insert(descriptor);
  return File(descriptor);
}

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

[[noreturn]] void fail_socket() {
  fail(ErrorCode::kUnavailable, "cannot open a local socket: ", std::strerror(errno));
}

int new_socket(int flags) { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0); }

// Calls bind or connect.
bool attach(int (*call)(int, const sockaddr*, socklen_t), const File& file,
            const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 +
                      name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return uninterrupted(
             [&] { return call(file.get(), reinterpret_cast<sockaddr*>(&address), size); }) == 0;
}

bool is_own_user(const File& file) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(file.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

struct Envelope {
  Envelope(const void* data, size_t size) : contents{const_cast<void*>(data), size} {}

  iovec contents;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  // Room for exactly one descriptor: the system closes any more that arrive.
  msghdr message{nullptr, 0, &contents, 1, control, CMSG_LEN(sizeof(int)), 0};
};

}  // namespace

File::~File() {
  if (descriptor_ < 0) return;
  const std::lock_guard lock(answering().mutex);
  answering().descriptors.erase(descriptor_);
  close(descriptor_);
}

File listen_at(const std::string& name) {
  File file = open_to_answer([] { return new_socket(SOCK_NONBLOCK); });
  if (!file || !attach(bind, file, name) || listen(file.get(), SOMAXCONN) != 0) fail_socket();
  return file;
}

File accept_own_user(const File& listener) {
  File file = open_to_answer(
      [&] { return accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
  return file && is_own_user(file) ? std::move(file) : File();
}

File connect_to(const std::string& name) {
  File file(new_socket(0));
  if (!file) fail_socket();
  for (const int limit : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(file.get(), SOL_SOCKET, limit, &kPatience, sizeof kPatience);
  }
  if (!attach(connect, file, name)) return File();
  if (!is_own_user(file)) fail(ErrorCode::kPermissionDenied, "the handle is another user's");
  return file;
}

bool send_message(const File& socket, const void* data, size_t size, int descriptor) {
  Envelope envelope(data, size);
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  *header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  if (descriptor < 0) envelope.message.msg_controllen = 0;
  return uninterrupted([&] { return sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL); }) ==
         static_cast<ssize_t>(size);
}

bool receive_message(const File& socket, void* data, size_t size, File* file) {
  Envelope envelope(data, size);
  if (!file) envelope.message.msg_controllen = 0;
  const ssize_t received = uninterrupted(
      [&] { return recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC | MSG_TRUNC); });
  const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  if (received > 0 && file && header && header->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    *file = File(descriptor);
  }
  return received == static_cast<ssize_t>(size);
}

void hang_up(const File& socket) {
  shutdown(socket.get(), SHUT_WR);
  char nothing = 0;
  receive_message(socket, &nothing, sizeof nothing);
}

}  // namespace jaxe::ipc
