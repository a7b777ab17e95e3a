// Moving arrays between the host and devices. On a device they are dense and row-major.
//
// Copies run on the transfer streams, beside the programs.
#pragma once

#include <span>

#include "runtime/buffer.h"

namespace jaxe::runtime {

// Has finished with `data` when it returns, though the device may not have it yet.
StoragePtr copy_from_host(const MemorySpace& space, const Shape& shape, const void* data,
                          std::span<const int64_t> strides);

// `data` must stay valid until the event is ready.
EventPtr copy_to_host(const Buffer& source, void* data, std::span<const int64_t> strides);

StoragePtr copy_to_space(const Buffer& source, const MemorySpace& space);

}  // namespace jaxe::runtime
