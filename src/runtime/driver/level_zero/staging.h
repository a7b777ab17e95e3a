// Copies between a device and host memory that it cannot reach, through two pinned buffers: the
// host fills or empties one while the device moves the other.
#pragma once

#include "runtime/driver/level_zero/commands.h"

namespace jaxe::driver::level_zero {

class Staging {
 public:
  explicit Staging(Context& context);
  Staging(const Staging&) = delete;
  // The lists that it used must have finished.
  ~Staging();

  // Both have finished with the host's memory when they return.
  void upload(CommandList& list, char* destination, const char* source, int64_t size);
  void download(CommandList& list, char* destination, const char* source, int64_t size);

 private:
  static constexpr int64_t kChunkBytes = int64_t{2} << 20;

  // Once the device has finished with it.
  char* buffer(int64_t turn);

  Context& context_;
  EventPool moved_;
  char* buffers_;
  int64_t turn_ = 0;
};

}  // namespace jaxe::driver::level_zero
