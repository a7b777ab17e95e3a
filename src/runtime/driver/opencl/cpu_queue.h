// The CPU device's queue. Plain-function kernels and copies run at once, on the calling thread and
// the worker pool; other kernels go through an OpenCL queue.
#pragma once

#include <memory>

#include "runtime/driver/opencl/builder.h"
#include "runtime/driver/worker_pool.h"

namespace jaxe::driver::opencl {

std::unique_ptr<Queue> make_cpu_queue(const Context& context, WorkerPool& workers);

}  // namespace jaxe::driver::opencl
