#include "runtime/driver/parallel_builder.h"

#include <dlfcn.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/wire.h"

namespace jaxe::driver {
namespace {

// Work is counted in bytes of source, of which about 200 are built in a millisecond.
constexpr int64_t kWorkPerProcess = 12'000;
constexpr int64_t kWorkToHandOver = 2'000;
constexpr int64_t kWorkToStartProcess = 40'000;
// Each process holds about 100 MB.
constexpr int kMaxShares = 8;

// The names of a part's kernels come before its binary.
enum PartsField { kName = 1, kBinary = 2 };

struct Share {
  int64_t work = 0;
  std::vector<KernelSource> sources;
};

// Gives each source, the longest first, to the share that would end soonest.
void deal(std::span<const KernelSource> all, std::vector<Share>& shares) {
  std::vector<KernelSource> sources(all.begin(), all.end());
  std::stable_sort(sources.begin(), sources.end(),
                   [](const auto& a, const auto& b) { return a.text.size() > b.text.size(); });
  for (const KernelSource& source : sources) {
    Share& least = *std::min_element(shares.begin(), shares.end(),
                                     [](const auto& a, const auto& b) { return a.work < b.work; });
    least.work += std::ssize(source.text);
    least.sources.push_back(source);
  }
}

class ModuleInParts final : public Module, public std::enable_shared_from_this<ModuleInParts> {
 public:
  void add(std::shared_ptr<const Module> module, std::vector<std::string> names) {
    for (const std::string& name : names) modules_[name] = module.get();
    parts_.push_back({std::move(module), std::move(names)});
  }

  std::shared_ptr<const Kernel> kernel(const KernelSource& source) const override {
    const auto part = modules_.find(std::string(source.name));
    if (part == modules_.end()) invalid("the module has no kernel ", source.name);
    // Like any kernel, it keeps the whole module alive.
    const auto owner =
        std::make_shared<std::pair<std::shared_ptr<const Module>, std::shared_ptr<const Kernel>>>(
            shared_from_this(), part->second->kernel(source));
    return {owner, owner->second.get()};
  }

  std::string binary() const override {
    wire::Writer writer;
    for (const Part& part : parts_) {
      for (const std::string& name : part.names) writer.bytes(kName, name);
      writer.bytes(kBinary, part.module->binary());
    }
    return writer.data();
  }

 private:
  struct Part {
    std::shared_ptr<const Module> module;
    std::vector<std::string> names;
  };

  std::vector<Part> parts_;
  std::unordered_map<std::string, const Module*> modules_;
};

std::vector<std::string> names_of(const Share& share) {
  std::vector<std::string> names;
  for (const KernelSource& source : share.sources) names.emplace_back(source.name);
  return names;
}

}  // namespace

ParallelBuilder::ParallelBuilder(Builder& local, std::vector<std::string> command, int cores)
    : local_(local), command_(std::move(command)), max_shares_(std::min(cores, kMaxShares)) {}

std::shared_ptr<const Module> ParallelBuilder::build(std::span<const KernelSource> sources) {
  int64_t work = 0;
  for (const KernelSource& source : sources) work += std::ssize(source.text);
  const int64_t share_count =
      std::min({max_shares_, int64_t{std::ssize(sources)}, 1 + work / kWorkPerProcess});

  const std::lock_guard lock(mutex_);
  idle_.remove_if([](const BuildProcess& process) { return !process.is_available(); });
  // An error ends these, so that none is left in the middle of a request. One that starts too late
  // for this batch is there for the next.
  std::list<BuildProcess> hired;
  std::vector<Share> shares(1);
  while (std::ssize(shares) < share_count) {
    shares.push_back({idle_.empty() ? kWorkToStartProcess : kWorkToHandOver});
    if (idle_.empty()) idle_.emplace_back(command_);
    hired.splice(hired.end(), idle_, idle_.begin());
  }
  deal(sources, shares);

  auto share = shares.begin();
  for (const BuildProcess& process : hired) {
    if (!(++share)->sources.empty()) process.request(local_.binary_format(), share->sources);
  }
  share = shares.begin();
  auto module = std::make_shared<ModuleInParts>();
  module->add(local_.build(share->sources), names_of(*share));
  for (const BuildProcess& process : hired) {
    if ((++share)->sources.empty()) continue;
    const std::optional<std::string> binary = process.await_binary();
    module->add(binary ? local_.load(*binary) : local_.build(share->sources), names_of(*share));
  }
  idle_.splice(idle_.begin(), hired);
  return module;
}

std::shared_ptr<const Module> ParallelBuilder::load(std::string_view binary) {
  auto module = std::make_shared<ModuleInParts>();
  std::vector<std::string> names;
  for (const wire::Field& field : wire::fields(binary)) {
    if (field.number() == kName) names.emplace_back(field.bytes());
    if (field.number() == kBinary)
      module->add(local_.load(field.bytes()), std::exchange(names, {}));
  }
  return module;
}

std::string build_program_path() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&build_program_path), &found);
  const std::string_view file = found.dli_fname ? found.dli_fname : "";
  // A relative path would run whatever the current folder holds by then.
  if (!file.starts_with('/')) return "";
  return concat(file.substr(0, file.rfind('/')), "/jaxe-build");
}

}  // namespace jaxe::driver
