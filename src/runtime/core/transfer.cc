#include "runtime/core/transfer.h"

#include "base/packing.h"
#include "runtime/core/peers.h"
#include "runtime/core/profiler.h"
#include "runtime/core/transpose_plan.h"
#include "runtime/driver/library.h"

namespace jaxe::runtime {
namespace {

constexpr int64_t kBriefCopyBytes = int64_t{1} << 20;
// Beyond this a pinned copy of the whole array costs more than it is worth not to wait.
constexpr int64_t kLargestStagedUpload = int64_t{64} << 20;

void copy_on(Device& device, void* destination, const void* source, int64_t size) {
  device.with_queue([&](driver::Queue& queue) { queue.copy(destination, source, size); });
}

Block staging_block(const Storage& storage) {
  return storage.space().device->pinned_memory().pool->allocate(storage.size());
}

// Calls `use` with the contents of `storage` at an address that the host can read.
template <typename Use>
void with_host_view(Storage& storage, Use use) {
  if (storage.space().host_can_access) return use(storage.data());
  const Block staged = staging_block(storage);
  copy_on(*storage.space().device, staged.data(), storage.data(), storage.size());
  use(staged.data());
}

struct UploadTask final : Task {
  UploadTask(const MemorySpace& space, int64_t size)
      : destination(std::make_shared<Storage>(space, size, done)) {}

  void run() override {
    Device& device = *destination->space().device;
    const Profiler::Transfer recorded(device, "copy from host", destination->size());
    copy_on(device, destination->data(), source, destination->size());
  }

  StoragePtr destination;
  const void* source = nullptr;
  Block staged;
};

StoragePtr upload(const MemorySpace& space, int64_t size, const TransposePlan& plan,
                  const void* data) {
  Stream& stream = space.device->upload_stream();
  auto task = std::make_unique<UploadTask>(space, size);
  stream.wait_for_room(*task);
  StoragePtr storage = task->destination;
  storage->data();  // so that the caller learns at once if there is no room
  const bool is_staged = size <= kLargestStagedUpload || !plan.is_plain_copy();
  if (is_staged) {
    task->staged = staging_block(*storage);
    plan.run(task->staged.data(), data);
  }
  task->source = is_staged ? task->staged.data() : data;
  stream.submit(std::move(task));
  if (!is_staged) storage->defined()->wait();
  return storage;
}

struct ReadTask : Task {
  explicit ReadTask(const Buffer& buffer) : source(buffer.storage()) {
    wait_for(source->defined());
    is_brief = source->size() <= kBriefCopyBytes;
  }

  StoragePtr source;
};

class ToHostTask final : public ReadTask {
 public:
  ToHostTask(const Buffer& buffer, void* data, std::span<const int64_t> strides)
      : ReadTask(buffer),
        shape_(buffer.shape()),
        data_(data),
        plan_(buffer.shape(), strides, byte_strides(buffer.shape())) {}

  void run() override {
    const Profiler::Transfer recorded(*source->space().device, "copy to host", source->size());
    if (is_packed(shape_.dtype))
      return with_host_view(*source, [&](const char* words) { unpack(words); });
    if (plan_.is_plain_copy()) {
      return copy_on(*source->space().device, data_, source->data(), source->size());
    }
    with_host_view(*source, [&](const char* contents) { plan_.run(data_, contents); });
  }

 private:
  void unpack(const char* words) const {
    if (plan_.is_plain_copy()) return unpack_elements(shape_, words, static_cast<char*>(data_));
    std::vector<char> elements(shape_.byte_size());
    unpack_elements(shape_, words, elements.data());
    plan_.run(data_, elements.data());
  }

  Shape shape_;
  void* data_;
  TransposePlan plan_;
};

struct ToSpaceTask final : ReadTask {
  ToSpaceTask(const Buffer& buffer, const MemorySpace& space)
      : ReadTask(buffer), destination(std::make_shared<Storage>(space, source->size(), done)) {}

  void run() override {
    Device& device = *destination->space().device;
    const Profiler::Transfer recorded(device, "copy between memories", source->size());
    const auto copy = [&](const char* contents) {
      copy_on(device, destination->data(), contents, source->size());
    };
    Device& owner = *source->space().device;
    if (&owner == &device) return copy(source->data());
    if (source->space().host_can_access || !reads_directly(device, owner, source->data())) {
      return with_host_view(*source, copy);
    }
    device.with_queue([&](driver::Queue& queue) {
      queue.copy_from(owner.driver(), destination->data(), source->data(), source->size());
    });
  }

  StoragePtr destination;
};

struct RemoteTask final : Task {
  RemoteTask(std::shared_ptr<Network> through, int other, bool is_send)
      : network(std::move(through)), peer(other), sends(is_send) {
    calls_host = true;
  }

  void run() override {
    if (storage->size() == 0) return;
    Device& device = *storage->space().device;
    const Profiler::Transfer recorded(device, "copy between processes", storage->size());
    const Message message{peer, storage->data(), storage->size(), storage->space().host_can_access};
    device.with_queue([&](driver::Queue& queue) {
      network->start(device, queue, {&message, sends ? 1U : 0U}, {&message, sends ? 0U : 1U})
          ->wait();
    });
  }

  StoragePtr storage;
  std::shared_ptr<Network> network;
  int peer;
  bool sends;
};

void submit(std::unique_ptr<RemoteTask> task) {
  Device& device = *task->storage->space().device;
  task->done->on_ready([network = task->network](const Outcome& failure) {
    if (failure) network->abandon(*failure);
  });
  device.stream().submit(std::move(task));
}

}  // namespace

StoragePtr copy_from_host(const MemorySpace& space, const Shape& shape, const void* data,
                          std::span<const int64_t> strides) {
  driver::check_not_forked();
  const TransposePlan plan(shape, byte_strides(shape), strides);
  if (is_packed(shape.dtype)) {
    std::vector<char> elements(plan.is_plain_copy() ? 0 : shape.byte_size());
    if (!plan.is_plain_copy()) plan.run(elements.data(), data);
    const Shape stored = stored_shape(shape);
    std::vector<char> words(stored.byte_size());
    pack_elements(shape, plan.is_plain_copy() ? static_cast<const char*>(data) : elements.data(),
                  words.data());
    return copy_from_host(space, stored, words.data(), byte_strides(stored));
  }
  if (!space.host_can_access) return upload(space, shape.byte_size(), plan, data);
  auto storage = std::make_shared<Storage>(space, shape.byte_size(), Event::succeeded());
  const Profiler::Transfer recorded(*space.device, "copy from host", storage->size());
  // On the CPU device a queue's copy is the same as the plan's, on all cores.
  if (plan.is_plain_copy() && space.device->is_the_host()) {
    copy_on(*space.device, storage->data(), data, storage->size());
  } else {
    plan.run(storage->data(), data);
  }
  return storage;
}

EventPtr copy_to_host(const Buffer& source, void* data, std::span<const int64_t> strides) {
  auto task = std::make_unique<ToHostTask>(source, data, strides);
  EventPtr done = task->done;
  source.space().device->download_stream().submit(std::move(task));
  return done;
}

StoragePtr copy_to_space(const Buffer& source, const MemorySpace& space) {
  auto task = std::make_unique<ToSpaceTask>(source, space);
  StoragePtr destination = task->destination;
  Device& owner = *source.space().device;
  const bool is_upload = &space == &owner.default_memory();
  (is_upload ? owner.upload_stream() : owner.download_stream()).submit(std::move(task));
  return destination;
}

EventPtr send_to_process(const Buffer& source, const std::shared_ptr<Network>& network, int peer) {
  auto task = std::make_unique<RemoteTask>(network, peer, true);
  task->storage = source.storage();
  task->wait_for(task->storage->defined());
  EventPtr done = task->done;
  submit(std::move(task));
  return done;
}

StoragePtr receive_from_process(const MemorySpace& space, int64_t size,
                                const std::shared_ptr<Network>& network, int peer) {
  auto task = std::make_unique<RemoteTask>(network, peer, false);
  StoragePtr storage = task->storage = std::make_shared<Storage>(space, size, task->done);
  submit(std::move(task));
  return storage;
}

}  // namespace jaxe::runtime
