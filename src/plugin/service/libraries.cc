#include "plugin/service/libraries.h"

#include <atomic>
#include <map>

#include "base/log.h"
#include "compiler/buffers/call_attributes.h"
#include "runtime/sycl/package.h"
#include "runtime/sycl/routine.h"

namespace jaxe::pjrt {
namespace {

std::atomic<bool> has_failed = false;

bool uses_libraries(const runtime::Device& device, const Settings& settings) {
  if (settings.libraries == LibraryUse::kAll) return true;
  return settings.libraries == LibraryUse::kAuto && is_gpu(device.info().target) &&
         device.info().vendor.starts_with("Intel") && !runtime::sycl::package_versions().empty();
}

// Where the user has insisted on the libraries, a package that does not work is an error.
bool package_works(runtime::Device& device, bool is_required) {
  const runtime::Outcome failure = runtime::outcome_of([&] {
    device.run_and_wait([&](driver::Queue& queue) { runtime::sycl::wrap(device, queue); });
  });
  if (!failure) return true;
  if (is_required) fail(failure->code(), "JAXE_LIBRARIES=all: ", failure->what());
  has_failed = true;
  log_once(LogLevel::kWarning,
           concat("jaxe uses its own kernels in place of oneMKL and oneDNN: ", failure->what()));
  return false;
}

bool can_run(runtime::Device& device, const hlo::Instruction& call) {
  const runtime::Outcome refusal = runtime::outcome_of([&] {
    program::CustomCallThunk thunk{
        .attributes = compiler::parse_call_attributes(call.attributes.backend_config)};
    for (const hlo::Instruction* operand : call.operands()) {
      thunk.operands.push_back({operand->shape});
    }
    for (const Shape& result : call.shape.leaves()) thunk.results.push_back({result});
    runtime::sycl::Routine(device, thunk).trial_run();
  });
  if (refusal) {
    log_line(LogLevel::kInfo, concat("jaxe: a library declined ", describe(call), " with ",
                                     call.attributes.backend_config, ": ", refusal->what()));
  }
  return !refusal;
}

}  // namespace

passes::Libraries libraries_for(runtime::Device& device, const Settings& settings) {
  if (!uses_libraries(device, settings)) return {};
  const bool takes_all = settings.libraries == LibraryUse::kAll;
  // A program's layers ask the same again and again.
  auto accept = [&device, takes_all,
                 answers = std::map<std::string, bool>()](const hlo::Instruction& call) mutable {
    std::string question = call.attributes.backend_config + call.shape.to_string();
    for (const hlo::Instruction* operand : call.operands()) question += operand->shape.to_string();
    const auto [answer, is_new] = answers.try_emplace(question);
    if (is_new) answer->second = package_works(device, takes_all) && can_run(device, call);
    return answer->second;
  };
  return {std::move(accept), takes_all};
}

bool libraries_have_failed() { return has_failed; }

std::string describe_libraries(const runtime::Device& device, const Settings& settings) {
  if (!uses_libraries(device, settings)) return "";
  return concat(", libraries for ", settings.libraries == LibraryUse::kAll ? "all" : "large",
                " ops (", runtime::sycl::package_versions(), ")");
}

}  // namespace jaxe::pjrt
