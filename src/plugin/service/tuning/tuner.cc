#include "plugin/service/tuning/tuner.h"

#include <unistd.h>

#include <cstdio>

#include "base/hash.h"
#include "base/log.h"
#include "compiler/hlo/proto/proto.h"
#include "plugin/service/tuning/contest.h"

namespace jaxe::pjrt {
namespace {

// A terminal gets a bar that is redrawn, and a file only a line for each kernel.
class Progress {
 public:
  explicit Progress(size_t total) : total_(total) {}
  Progress(const Progress&) = delete;
  ~Progress() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void show(double share, const std::string& label) const {
    if (!is_terminal_) return;
    constexpr int kWidth = 20;
    const std::string bar(static_cast<size_t>(kWidth * (static_cast<double>(done_) + share) /
                                              static_cast<double>(total_)),
                          '#');
    std::fprintf(stderr, "\rjaxe: tuning [%-*s] %zu/%zu %.36s\033[K", kWidth, bar.c_str(),
                 done_ + 1, total_, label.c_str());
  }

  void finish(const TuningResult& result) {
    std::fprintf(stderr, "%sjaxe: tuned %zu/%zu %s: %.2fx as fast\n",
                 is_terminal_ ? "\r\033[K" : "", ++done_, total_, result.label.c_str(),
                 result.default_seconds / result.seconds);
  }

 private:
  const size_t total_;
  size_t done_ = 0;
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
};

std::string module_of(const hlo::Instruction& op) {
  hlo::Module module;
  module.name = "tuning";
  hlo::Computation* main = module.add_computation("main");
  for (const hlo::Instruction* operand : op.operands()) main->add_parameter(operand->shape);
  main->set_root(main->add(op.opcode, op.shape, main->parameters(), op.attributes));
  module.set_entry(main);
  return hlo::export_module(module);
}

}  // namespace

DeviceTuner::DeviceTuner(runtime::Device& device, const std::string& version,
                         const Settings& settings)
    : device_(device),
      results_(TuningResults::of(concat(device.info().name, ", ", version), settings)),
      holds_contests_(settings.autotune && !settings.debug.checked) {}

void DeviceTuner::serve(compiler::Options& options) {
  if (!holds_contests_ && fingerprint().empty()) return;
  options.codegen.tuner = this;
  if (!options.libraries.accept || options.libraries.take_small_ops) return;
  const compiler::Options for_one_op{
      .target = options.target, .codegen = {.tuner = this}, .libraries = options.libraries};
  options.libraries.are_faster = [this, for_one_op](const hlo::Instruction& op) {
    return libraries_are_faster(op, for_one_op);
  };
}

// Random matrices would not suit a factorisation, so those stay with the libraries.
bool DeviceTuner::libraries_are_faster(const hlo::Instruction& op,
                                       const compiler::Options& options) {
  if (op.opcode == hlo::Opcode::kCustomCall) return true;
  const std::string module = module_of(op);
  const std::string name = digest_of(module).hex();
  if (holds_contests_ && !winner_of(name)) {
    compiler::Options without = options;
    without.libraries = {};
    const codegen::Entrant entrants[] = {
        {name, compiler::compile(module, options).program},
        {digest_of(name).hex(), compiler::compile(module, without).program}};
    hold({{.name = name,
           .label = concat("library ", name_of(op.opcode), ' ', op.shape.to_string()),
           .count = 2,
           .entrant = [&](int number) { return entrants[number]; },
           .has_equal_bits = false}});
  }
  return winner_of(name).value_or(codegen::Winner()).number == 0;
}

void DeviceTuner::hold(const std::vector<codegen::Contest>& contests) {
  if (contests.empty()) return;
  // Two at once would disturb each other's times.
  static auto* const mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  Progress progress(contests.size());
  for (const codegen::Contest& contest : contests) {
    const runtime::Outcome failure = runtime::outcome_of([&] {
      const TuningResult result = run_contest(contest, device_, [&](double share) {
        interruption_.check();
        progress.show(share, contest.label);
      });
      results_.add(contest.name, result);
      progress.finish(result);
    });
    if (failure && failure->code() == ErrorCode::kCancelled) throw Error(*failure);
    if (failure)
      log_line(LogLevel::kWarning, concat(contest.label, " is not tuned: ", failure->what()));
  }
}

}  // namespace jaxe::pjrt
