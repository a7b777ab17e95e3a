// Level Zero modules and kernels.
#pragma once

#include <mutex>

#include "runtime/driver/level_zero/context.h"
#include "runtime/driver/level_zero/ocloc.h"

namespace jaxe::driver::level_zero {

struct ZeKernel final : Kernel {
  std::shared_ptr<const Module> module;  // first, so that it goes last
  // Holds the arguments and the group size, and so takes one launch at a time.
  Owned handle;
  mutable std::mutex mutex;
};

class ZeBuilder final : public Builder {
 public:
  ZeBuilder(Context& context, const Ocloc& ocloc, const DeviceInfo& info);

  std::string binary_format() const override { return binary_format_; }
  std::shared_ptr<const Module> build(std::span<const KernelSource> sources) override;
  std::shared_ptr<const Module> load(std::string_view binary) override;

 private:
  std::shared_ptr<const Module> create_module(ModuleDescription::Format format,
                                              std::string_view code, const std::string& options);

  Context& context_;
  const Ocloc& ocloc_;
  const std::string options_;
  const std::string binary_format_;
};

}  // namespace jaxe::driver::level_zero
