// Builds a large batch of kernels on several cores, for a driver that builds one program at a time
// in a process. Child processes each take a share, and whatever they fail at is built here.
#pragma once

#include <list>
#include <mutex>

#include "runtime/driver/build_process.h"

namespace jaxe::driver {

class ParallelBuilder final : public Builder {
 public:
  // `command` runs serve_builds() with a builder like `local`.
  ParallelBuilder(Builder& local, std::vector<std::string> command, int cores);

  std::string binary_format() const override { return "parts\n" + local_.binary_format(); }
  std::shared_ptr<const Module> build(std::span<const KernelSource> sources) override;
  std::shared_ptr<const Module> load(std::string_view binary) override;

 private:
  Builder& local_;
  const std::vector<std::string> command_;
  const int64_t max_shares_;
  std::mutex mutex_;
  std::list<BuildProcess> idle_;
};

// The program jaxe-build, which is installed beside the file that holds this code.
std::string build_program_path();

}  // namespace jaxe::driver
