// How memory crosses processes.
//
// A handle names its exporter's socket and a secret. An importer connects, sends the secret, and
// gets a Grant with the file of the allocation. The exporter keeps the memory as it is while that
// connection is open, so an importer that dies lets go too.
#pragma once

#include <cstddef>

#include "base/hash.h"
#include "runtime/driver/driver.h"

namespace jaxe::ipc {

struct Handle {
  static constexpr uint64_t kFormat = 0x3163'7069'6578'616a;  // "jaxeipc1"

  uint64_t expected_checksum() const {
    return digest_of({reinterpret_cast<const char*>(this), offsetof(Handle, checksum)}).low;
  }

  uint64_t format = kFormat;
  Digest exporter;
  Digest secret;         // of one block or allocation
  uint64_t offset = 0;   // from the start of that
  uint64_t node_id = 0;  // of its device
  uint64_t checksum = 0;
};

struct Grant {
  driver::Export allocation;
  bool is_on_cpu = false;
  uint64_t offset = 0;  // of the block in the allocation
  uint64_t size = 0;
};

inline std::string socket_name(const Digest& exporter) { return "jaxe-memory-" + exporter.hex(); }

}  // namespace jaxe::ipc
