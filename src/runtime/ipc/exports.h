// The memory that this process has made handles of, and the thread that hands it out. That thread
// starts with the first handle and never ends, so this must live as long as the process.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "runtime/ipc/channel.h"
#include "runtime/ipc/handle.h"

namespace jaxe::ipc {

class Exports {
 public:
  // Of `pointer`, in the block or allocation that `block` describes.
  Handle add(driver::Device& device, std::span<char> block, const void* pointer);

  // The block's owner is done with it, so its handles turn stale. If it is mapped, this keeps what
  // `take` returns until the last importer has gone, and answers true.
  bool defer_release(const void* block, const std::function<std::shared_ptr<void>()>& take);
  // Turns the block's handles stale and answers true, unless it is mapped.
  bool try_withdraw(const void* block);
  // Turns all handles stale. What is mapped stays protected.
  void withdraw_all();

 private:
  struct Entry {
    Digest secret;
    Grant grant;
    int importers = 0;
    std::shared_ptr<void> released;
  };

  struct Connection {
    File socket;
    const void* block = nullptr;  // once it is granted
  };

  void serve(const File& listener);
  // False when the connection is to be closed.
  bool answer(Connection& connection);
  void let_go(const void* block);

  std::mutex mutex_;
  std::map<const void*, Entry> entries_;
  std::map<std::string, const void*> valid_secrets_;
  Digest name_;
  bool is_serving_ = false;
};

}  // namespace jaxe::ipc
