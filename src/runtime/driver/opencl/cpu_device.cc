#include "runtime/driver/opencl/cpu_device.h"

#include <cpuid.h>
#include <unistd.h>

#include "base/error.h"
#include "runtime/driver/mapped_memory.h"
#include "runtime/driver/opencl/cpu_features.h"
#include "runtime/driver/opencl/cpu_queue.h"
#include "runtime/driver/opencl/direct_call_check.h"
#include "runtime/driver/parallel_builder.h"

namespace jaxe::driver::opencl {
namespace {

// Virtual machines give one name to processors with different instruction sets.
std::string instruction_sets() {
  unsigned model = 0, a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &model, &b, &c, &d);
  const std::string basic = concat(model, " ", c, " ", d);
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  const std::string extended = concat(b, " ", c, " ", d);
  __get_cpuid_count(7, 1, &a, &b, &c, &d);
  return concat(basic, " ", extended, " ", a);
}

int64_t cache_bytes(int level, int64_t otherwise) {
  const int64_t bytes = sysconf(level);
  return bytes > 0 ? bytes : otherwise;
}

DeviceInfo describe_cpu(const Context& context) {
  DeviceInfo info = context.describe({});
  info.is_cpu = true;
  Target& target = info.target;
  target.vector_bytes = static_cast<int>(context.number(kDeviceNativeFloatWidth) * sizeof(float));
  target.vector_registers = target.vector_bytes >= 64 ? 32 : 16;
  target.features = cpu_features(target.vector_bytes);
  target.l1_cache_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, target.l1_cache_bytes);
  target.l2_cache_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, target.l2_cache_bytes);
  target.max_argument_bytes -= int64_t{ClKernel::kLeadingArguments * sizeof(uintptr_t)};
  return info;
}

// What the devices of one platform share.
struct Machine {
  Machine(const Api& api, Handle device, const std::string& path)
      : library(path),
        context(api, device),
        info(describe_cpu(context)),
        direct_builder(context, instruction_sets(), api.get_function_pointer != nullptr),
        queue_builder(context, instruction_sets(), false),
        parallel_builder(direct_builder, {build_program_path(), library},
                         info.target.compute_units),
        workers(info.target.compute_units) {}

  Builder& builder_for(const CpuOptions& options) {
    if (!options.direct_calls) return queue_builder;
    if (!options.parallel_builds) return direct_builder;
    return parallel_builder;
  }

  std::string library;
  Context context;
  DeviceInfo info;
  ClBuilder direct_builder;
  ClBuilder queue_builder;
  ParallelBuilder parallel_builder;
  WorkerPool workers;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(Machine& machine, const CpuOptions& options)
      : machine_(machine),
        info_(machine.info),
        builder_(machine.builder_for(options)),
        memory_(options.shareable_memory),
        cache_(options.cache) {
    info_.node_id = options.number;
    // Their test makes a direct call.
    if (!options.direct_calls) info_.target.features = {};
  }

  const DeviceInfo& info() const override { return info_; }
  Builder& builder() override { return builder_; }

  std::unique_ptr<Queue> create_queue() override {
    return make_cpu_queue(machine_.context, machine_.workers);
  }

  NativeDevice native() override { return machine_.context.native(); }

  std::string feature_fault(Feature feature) override {
    return ask_child(feature_test(feature), machine_.direct_builder, machine_.library, cache_);
  }

  void* allocate(int64_t size, MemoryKind kind) override {
    return size <= info().memory_bytes ? memory_.allocate(size, kind) : nullptr;
  }

  void* allocate_shareable(int64_t size, MemoryKind kind) override {
    return memory_.allocate(size, kind, true);
  }

  void release(void* base) override { memory_.release(base); }

  std::optional<Allocation> find_allocation(const void* pointer) const override {
    return memory_.find(pointer);
  }

  Export export_memory(void* base) override { return memory_.export_memory(base); }
  void* import_memory(const Export& exported) override { return memory_.import_memory(exported); }

 private:
  Machine& machine_;
  DeviceInfo info_;
  Builder& builder_;
  MappedMemory memory_;
  CachePlace cache_;
};

class IntelCpuPlatform final : public CpuPlatform {
 public:
  explicit IntelCpuPlatform(const std::string& library) : library_(library), api_(library) {
    if (api_.get_device_ids(api_.platform, kDeviceTypeCpu, 1, &device_, nullptr) != 0 ||
        !api_.usm_set_argument) {
      fail(ErrorCode::kNotFound, library, " offers no CPU device with unified memory");
    }
  }

  std::shared_ptr<Device> open_device(const CpuOptions& options) override {
    const std::lock_guard lock(mutex_);
    return std::make_shared<CpuDevice>(machine(), options);
  }

  std::string direct_call_fault(const CachePlace& place) override {
    if (!api_.get_function_pointer) return "the runtime does not give out its kernels' addresses";
    const std::lock_guard lock(mutex_);
    if (!fault_) fault_ = ask_child(direct_call_test(), machine().direct_builder, library_, place);
    return *fault_;
  }

 private:
  Machine& machine() { return machine_ ? *machine_ : machine_.emplace(api_, device_, library_); }

  const std::string library_;
  Api api_;
  Handle device_ = nullptr;
  std::mutex mutex_;
  std::optional<Machine> machine_;  // made late, so that only looking for devices is cheap
  std::optional<std::string> fault_;
};

}  // namespace

std::shared_ptr<CpuPlatform> open_cpu_platform(const std::string& library) {
  return std::make_shared<IntelCpuPlatform>(library);
}

}  // namespace jaxe::driver::opencl
