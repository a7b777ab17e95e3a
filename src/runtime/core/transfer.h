// Moving arrays between the host and devices. On a device they are dense and row-major.
//
// Copies run on the transfer streams, beside the programs.
#pragma once

#include <span>

#include "runtime/collectives/network.h"
#include "runtime/core/buffer.h"

namespace jaxe::runtime {

// Has finished with `data` when it returns, though the device may not have it yet.
StoragePtr copy_from_host(const MemorySpace& space, const Shape& shape, const void* data,
                          std::span<const int64_t> strides);

// `data` must stay valid until the event is ready.
EventPtr copy_to_host(const Buffer& source, void* data, std::span<const int64_t> strides);

StoragePtr copy_to_space(const Buffer& source, const MemorySpace& space);

// These two keep their order among the device's launches with collectives. A peer is a global id.
EventPtr send_to_process(const Buffer& source, const std::shared_ptr<Network>& network, int peer);
StoragePtr receive_from_process(const MemorySpace& space, int64_t size,
                                const std::shared_ptr<Network>& network, int peer);

}  // namespace jaxe::runtime
