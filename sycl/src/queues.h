// SYCL's view of jaxe's native queues and contexts, which stay jaxe's.
#pragma once

#include <sycl/sycl.hpp>

#include "jaxe/sycl_package.h"

namespace jaxe_sycl {

// In order. Equal handles give the same queue, and the queues of a device share a context.
sycl::queue& wrap(const jaxe::sycl_package::Handles& handles);

void unwrap(const sycl::queue& queue);
void unwrap_all();

// Raises the first error of the queue's work, after all of it has ended.
void finish(sycl::queue& queue);

}  // namespace jaxe_sycl
