#include "runtime/driver/emulated_memory.h"

#include <atomic>

#include "base/error.h"
#include "runtime/driver/emulated_builtins.h"
#include "runtime/driver/limits.h"

namespace jaxe::driver {
namespace {

constexpr int kTagShift = 48;
constexpr uintptr_t kAddressMask = (uintptr_t{1} << kTagShift) - 1;

uintptr_t tag_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) & ~kAddressMask;
}

void* with_tag(const void* pointer, uintptr_t tag) {
  return reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(pointer) & kAddressMask) | tag);
}

// Bit 62 alone of the top two makes the address invalid under four- and five-level paging.
uintptr_t new_tag() {
  static std::atomic<uintptr_t> count;
  return (0x4000 | (count++ & 0x3fff)) << kTagShift;
}

class EmulatedQueue final : public Queue {
 public:
  EmulatedQueue(std::shared_ptr<Device> device, Target target, uintptr_t tag)
      : device_(std::move(device)),
        queue_(device_->create_queue()),
        target_(std::move(target)),
        tag_(tag) {}

  void launch(const Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
              int64_t group_size) override {
    check_launch(target_, kernel, arguments.size(), group_count, group_size);
    arguments_.clear();
    for (void* argument : arguments) {
      if (tag_of(argument) == 0) {
        const auto allocation = device_->find_allocation(argument);
        if (!allocation || allocation->kind == MemoryKind::kDevice) {
          invalid("a kernel was given host memory that the device cannot reach");
        }
      }
      arguments_.push_back(reveal(argument));
    }
    queue_->launch(kernel, arguments_, group_count, group_size);
  }

  void copy(void* destination, const void* source, int64_t size) override {
    queue_->copy(reveal(destination), reveal(source), size);
  }

  void finish() override {
    queue_->finish();
    check_emulated_builtins();
  }

  void* native_handle() override { return queue_->native_handle(); }

 private:
  void* reveal(const void* pointer) const {
    if (tag_of(pointer) != 0 && tag_of(pointer) != tag_) {
      invalid("a queue was given another device's memory");
    }
    return with_tag(pointer, 0);
  }

  std::shared_ptr<Device> device_;
  std::unique_ptr<Queue> queue_;
  Target target_;
  uintptr_t tag_;
  std::vector<void*> arguments_;
};

class EmulatedDevice final : public Device {
 public:
  EmulatedDevice(std::shared_ptr<Device> device, Target target)
      : device_(std::move(device)),
        info_(device_->info()),
        builder_(emulating_builder(device_->builder(), target)) {
    info_.name += " as " + target.name;
    info_.target = std::move(target);
  }

  const DeviceInfo& info() const override { return info_; }
  Builder& builder() override { return builder_; }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<EmulatedQueue>(device_, info_.target, tag_);
  }

  NativeDevice native() override { return device_->native(); }

  void* allocate(int64_t size, MemoryKind kind) override {
    void* base = device_->allocate(size, kind);
    return base ? conceal(base, kind) : nullptr;
  }

  void* allocate_shareable(int64_t size, MemoryKind kind) override {
    void* base = device_->allocate_shareable(size, kind);
    return base ? conceal(base, kind) : nullptr;
  }

  void release(void* base) override { device_->release(with_tag(base, 0)); }

  std::optional<Allocation> find_allocation(const void* pointer) const override {
    if (tag_of(pointer) != 0 && tag_of(pointer) != tag_) return {};
    auto allocation = device_->find_allocation(with_tag(pointer, 0));
    if (allocation) allocation->base = conceal(allocation->base, allocation->kind);
    return allocation;
  }

  void* native_address(void* pointer) const override { return with_tag(pointer, 0); }

  Export export_memory(void* base) override { return device_->export_memory(with_tag(base, 0)); }

  void* import_memory(const Export& exported) override {
    return conceal(device_->import_memory(exported), exported.kind);
  }

 private:
  void* conceal(void* base, MemoryKind kind) const {
    return kind == MemoryKind::kDevice ? with_tag(base, tag_) : base;
  }

  std::shared_ptr<Device> device_;
  DeviceInfo info_;
  Builder& builder_;
  uintptr_t tag_ = new_tag();
};

}  // namespace

std::shared_ptr<Device> emulate_device_memory(std::shared_ptr<Device> device, Target target) {
  return std::make_shared<EmulatedDevice>(std::move(device), std::move(target));
}

}  // namespace jaxe::driver
