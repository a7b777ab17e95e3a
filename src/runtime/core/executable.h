// A program loaded on a device: its kernels built, its handlers found and its constants uploaded.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "program/program.h"
#include "runtime/core/buffer.h"
#include "runtime/core/user_data.h"
#include "runtime/ffi/call_site.h"

namespace jaxe::runtime {

struct ExecuteOptions {
  // Positions of arguments that the caller keeps, although the program could take them over.
  std::span<const int64_t> kept_arguments;
  SharedContext context;  // may be null
};

struct Results {
  std::vector<StoragePtr> outputs;
  EventPtr done;
};

class Execution;

class Executable : public std::enable_shared_from_this<Executable> {
 public:
  // `position` is the device's among those of the program.
  Executable(Device& device, std::shared_ptr<const program::Program> program, int position = 0);

  Device& device() const { return device_; }
  const program::Program& program() const { return *program_; }
  bool has_exchanges() const { return has_exchanges_; }
  KernelBinaries kernel_binaries() const { return device_.kernels().binaries_of(kernel_sources()); }

  // Deletes the donated arguments and starts the program. Wrong arguments raise an error and change
  // nothing; whatever goes wrong later is in the results' event.
  Results execute(std::span<Buffer* const> arguments, const ExecuteOptions& options) const;
  // Its two halves, of which only the first raises errors or waits.
  std::unique_ptr<Execution> prepare(std::span<Buffer* const> arguments,
                                     const ExecuteOptions& options) const;
  Results start(std::unique_ptr<Execution> execution) const;

 private:
  friend class Execution;

  std::vector<driver::KernelSource> kernel_sources() const;
  void check_arguments(std::span<Buffer* const> arguments) const;

  Device& device_;
  const std::shared_ptr<const program::Program> program_;
  const int position_;
  const uint64_t serial_;  // unlike an address, never used again
  Kernels kernels_;
  Block constants_;
  std::deque<ffi::CallSite> call_sites_;
  std::vector<const MemorySpace*> result_spaces_;
  bool has_exchanges_ = false;
  bool calls_host_ = false;
  bool kernels_run_on_calling_thread_ = true;
  // No call of the host, exchange or open-ended loop: the last execution's time predicts the next.
  bool has_steady_duration_ = true;
  mutable std::atomic<bool> was_brief_ = false;
};

}  // namespace jaxe::runtime
