#include "runtime/driver/level_zero/queue.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "runtime/driver/level_zero/replay.h"
#include "runtime/driver/level_zero/staging.h"
#include "runtime/driver/library.h"
#include "runtime/driver/limits.h"

namespace jaxe::driver::level_zero {
namespace {

// A smaller copy gains less from the copy engine than a change of lane costs.
constexpr int64_t kMinEngineCopyBytes = int64_t{256} << 10;

class ZeQueue final : public Queue {
 public:
  ZeQueue(Context& context, const Target& target)
      : context_(context),
        target_(target),
        finished_(context, 1),
        compute_(CommandList::immediate(context, context.compute_engine)),
        replayer_(context) {}

  ~ZeQueue() override {
    try {
      finish();
    } catch (const Error&) {
      // A lost device runs nothing more.
    }
  }

  void launch(const Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
              int64_t group_size) override {
    check_launch(target_, kernel, arguments.size(), group_count, group_size);
    if (group_count <= 0) return;
    compute_list().launch(static_cast<const ZeKernel&>(kernel), arguments, group_count, group_size);
  }

  void copy(void* destination, const void* source, int64_t size) override {
    if (size == 0) return;
    if (recording_) return recording_->copy(destination, source, size);
    const std::optional<Allocation> to = context_.find(destination);
    const std::optional<Allocation> from = context_.find(source);
    if (is_on_host(to) && is_on_host(from)) {
      finish();
      std::memcpy(destination, source, size);
      return;
    }
    const bool crosses_bus = is_on_host(to) || is_on_host(from);
    const bool wants_engine = spares_compute_ || (crosses_bus && size >= kMinEngineCopyBytes);
    CommandList& list = wants_engine ? copy_list() : compute_list();
    if (to && from) return list.copy(destination, source, size);
    if (!staging_) staging_.emplace(context_);
    const auto transfer = to ? &Staging::upload : &Staging::download;
    (*staging_.*transfer)(list, static_cast<char*>(destination), static_cast<const char*>(source),
                          size);
  }

  void copy_from(Device& owner, void* destination, const void* source, int64_t size) override {
    if (size == 0) return;
    Handle context = owner.native().context;
    if (context == context_.handle()) return copy_list().copy(destination, source, size);
    copy_list().copy_from(context, destination, source, size);
  }

  void spare_compute_engine(bool is_on) override { spares_compute_ = is_on; }

  void run_fixed(const Digest& key, const std::function<void()>& commands) override {
    if (!replayer_.has_seen(key)) return commands();
    enter(Lane::kReplay);
    replayer_.replay([&](CommandList& list) {
      recording_ = &list;
      try {
        commands();
      } catch (...) {
        recording_ = nullptr;
        throw;
      }
      recording_ = nullptr;
    });
  }

  void finish() override {
    const Lane lane = std::exchange(lane_, Lane::kNone);
    if (lane == Lane::kNone) return;
    check_not_forked();
    if (lane == Lane::kReplay) return replayer_.finish();
    CommandList& list = lane == Lane::kCopy ? *copier_ : compute_;
    finished_[0].signal_by([&](Handle event) { list.barrier(event); });
    finished_[0].wait();
  }

  void* native_handle() override { return compute_list().next(); }

 private:
  enum class Lane : uint8_t { kNone, kCompute, kCopy, kReplay };

  static bool is_on_host(const std::optional<Allocation>& allocation) {
    return !allocation || allocation->kind == MemoryKind::kHost;
  }

  void enter(Lane lane) {
    check_not_forked();
    if (lane_ != lane) finish();
    lane_ = lane;
  }

  CommandList& compute_list() {
    if (recording_) return *recording_;
    enter(Lane::kCompute);
    return compute_;
  }

  CommandList& copy_list() {
    if (!context_.copy_engine) return compute_list();
    if (!copier_) copier_.emplace(CommandList::immediate(context_, *context_.copy_engine));
    enter(Lane::kCopy);
    return *copier_;
  }

  Context& context_;
  const Target& target_;
  // Lists go before the events that their commands name.
  EventPool finished_;
  std::optional<Staging> staging_;
  CommandList compute_;
  std::optional<CommandList> copier_;
  Replayer replayer_;
  CommandList* recording_ = nullptr;
  bool spares_compute_ = false;
  Lane lane_ = Lane::kNone;  // the one that may have work in flight
};

}  // namespace

std::unique_ptr<Queue> make_queue(Context& context, const Target& target) {
  return std::make_unique<ZeQueue>(context, target);
}

}  // namespace jaxe::driver::level_zero
