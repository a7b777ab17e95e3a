// Moving arrays to and from the devices of other processes.
//
// The client makes these calls in one order in all processes, as it does its launches. So they take
// their turns among a device's collectives, and need no keys to find each other.

#include "base/check_shape.h"
#include "base/packing.h"
#include "plugin/pjrt/api.h"
#include "plugin/pjrt/objects.h"
#include "runtime/core/transfer.h"

namespace jaxe::pjrt {
namespace {

struct SendArgs {
  Header header;
  Client* client;
  size_t count;
  Buffer* const* buffers;
  const int32_t* receivers;
  const int64_t* keys;
  Event** done;
};

struct ReceiveArgs {
  Header header;
  Client* client;
  size_t count;
  const size_t* ranks;
  const int64_t* const* dims;
  const ElementType* types;
  const void* layouts;
  Device* device;
  const int32_t* senders;
  const int64_t* keys;
  Buffer** buffers;
};

int remote_id(const Client& client, int id) {
  const Device& peer = client.device_with_id(id);
  if (peer.is_addressable()) invalid(peer.text, " is not a device of another process");
  return id;
}

void send(SendArgs& args) {
  for (const Buffer* buffer : std::span(args.buffers, args.count)) {
    if (!buffer->shape().minor_to_major.empty())
      unimplemented("only row-major arrays can be sent to another process");
  }
  for (size_t index = 0; index < args.count; ++index) {
    const int receiver = remote_id(*args.client, args.receivers[index]);
    args.done[index] =
        new Event{runtime::send_to_process(*args.buffers[index], args.client->network, receiver)};
  }
}

void receive(ReceiveArgs& args) {
  const runtime::MemorySpace& space = *args.device->default_memory().space;
  for (size_t index = 0; index < args.count; ++index) {
    const int64_t* dims = args.dims[index];
    Shape shape = Shape::array(dtype_of(args.types[index]), {dims, dims + args.ranks[index]});
    check_shape(shape);
    const int sender = remote_id(*args.client, args.senders[index]);
    runtime::StoragePtr storage =
        runtime::receive_from_process(space, stored_size(shape), args.client->network, sender);
    args.buffers[index] = new Buffer(std::move(shape), std::move(storage), *args.device);
  }
}

}  // namespace

void define_remote_transfer_entries(Api& api) {
  // The first two are an older form, which jaxlib uses only where these are missing.
  const Entry older = entry([](Header&) { unimplemented("jaxe has no transfers by descriptor"); });
  static ExtensionTable<4> transfers(ExtensionType::kRemoteTransfers,
                                     {older, older, entry([](ReceiveArgs& args) { receive(args); }),
                                      entry([](SendArgs& args) { send(args); })});
  api.add(transfers.header);
}

}  // namespace jaxe::pjrt
