// Messages, each with at most one open file, between two processes of one user on one machine.
#pragma once

#include <string>
#include <utility>

namespace jaxe::ipc {

class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

// Names are in Linux's abstract namespace, so none outlives its process.
File listen_at(const std::string& name);
// Empty if nobody is waiting, or if it was another user.
File accept_own_user(const File& listener);
// Empty if nobody listens. Raises an error if another user does.
File connect_to(const std::string& name);

// False if the other side has gone, or has sent something of another size.
bool send_message(const File& socket, const void* data, size_t size, int descriptor = -1);
bool receive_message(const File& socket, void* data, size_t size, File* file = nullptr);

// Tells the other side that nothing more will come, and waits until it has closed its end.
void hang_up(const File& socket);

}  // namespace jaxe::ipc
