// The compiler's tuner for one compilation. It always knows what earlier tuning has found, and with
// JAXE_AUTOTUNE it times what is new.
#pragma once

#include "compiler/compiler.h"
#include "plugin/service/tuning/results.h"
#include "runtime/core/device.h"
#include "runtime/core/interrupt.h"

namespace jaxe::pjrt {

class DeviceTuner final : public codegen::Tuner {
 public:
  // `version` is the client's, which names the build, the driver and the target.
  DeviceTuner(runtime::Device& device, const std::string& version, const Settings& settings);

  // Has the compiler ask it, if it has anything to say.
  void serve(compiler::Options& options);
  std::string fingerprint() const { return results_.fingerprint(); }

  std::optional<codegen::Winner> winner_of(const std::string& contest) override {
    return results_.winner_of(contest);
  }
  bool holds_contests() const override { return holds_contests_; }
  void hold(const std::vector<codegen::Contest>& contests) override;

 private:
  bool libraries_are_faster(const hlo::Instruction& op, const compiler::Options& options);

  runtime::Device& device_;
  TuningResults& results_;
  const bool holds_contests_;
  runtime::Interruption interruption_;
};

}  // namespace jaxe::pjrt
