#include "runtime/collectives/exchange.h"

#include <algorithm>
#include <array>

namespace jaxe::runtime {
namespace {

using program::Slice;

constexpr int64_t kZeroBytes = int64_t{1} << 20;

Message message_to(int64_t peer, Slice slice, int64_t size, const Participant& self) {
  slice.size = size;
  Message message = self.message_of(slice);
  message.peer = static_cast<int>(peer);
  return message;
}

void clear(const Slice& slice, const Participant& self) {
  static std::array<char, kZeroBytes> zeros;  // not const, which would put it in the file
  for (int64_t done = 0; done < slice.size; done += kZeroBytes) {
    self.queue.copy(self.message_of(slice).data + done, zeros.data(),
                    std::min(kZeroBytes, slice.size - done));
  }
}

void follow_routes(const program::ExchangeThunk& thunk, const Participant& self) {
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (const Dims& group : thunk.groups) {
    for (size_t me = 0; me < group.size(); ++me) {
      if (group[me] != self.position) continue;
      for (const auto& [sources, destinations] : thunk.routes) {
        for (size_t peer = 0; peer < group.size(); ++peer) {
          const int64_t out = std::min(sources[peer].size, destinations[me].size);
          const int64_t in = std::min(sources[me].size, destinations[peer].size);
          if (out > 0) sends.push_back(message_to(group[peer], sources[peer], out, self));
          if (in > 0) receives.push_back(message_to(group[peer], destinations[peer], in, self));
        }
      }
    }
  }
  self.rendezvous.exchange(self.position, self.queue, sends, receives);
  if (!receives.empty() || !thunk.clears_unreached) return;
  for (const program::Route& route : thunk.routes) {
    for (const Slice& destination : route.destinations) clear(destination, self);
  }
}

// Only the sender knows where its rows belong, so it says that first.
void send_runs(const program::RaggedRuns& runs, const Dims& group, const Participant& self) {
  const auto read = [&](const Slice& slice) {
    Dims values(slice.size / sizeof(int64_t));
    self.queue.copy(values.data(), self.message_of(slice).data, slice.size);
    self.queue.finish();
    return values;
  };
  const auto rows = [&](int64_t peer, const Slice& array, int64_t first, int64_t count) {
    const int64_t all = array.size / runs.row_bytes;
    if (count < 0 || (count > 0 && (first < 0 || first > all - count))) {
      invalid("a ragged all-to-all names ", count, " rows from row ", first, " of its ",
              &array == &runs.input ? "operand" : "output", ", which has ", all);
    }
    const int64_t offset = array.offset + (count > 0 ? first * runs.row_bytes : 0);
    return message_to(peer, {array.slot, offset}, count * runs.row_bytes, self);
  };
  const Dims starts = read(runs.input_offsets);
  const Dims sizes = read(runs.sizes);
  const Dims places = read(runs.output_offsets);
  const size_t per_peer = sizes.size() / group.size();

  using Heading = std::array<int64_t, 2>;
  std::vector<Heading> told(sizes.size());
  std::vector<Heading> heard(sizes.size());
  for (size_t run = 0; run < sizes.size(); ++run) told[run] = {places[run], sizes[run]};
  const auto for_each_peer = [&](std::vector<Heading>& headings) {
    std::vector<Message> messages;
    for (size_t peer = 0; peer < group.size(); ++peer) {
      messages.push_back({static_cast<int>(group[peer]),
                          reinterpret_cast<char*>(headings.data() + peer * per_peer),
                          static_cast<int64_t>(per_peer * sizeof(Heading)), true});
    }
    return messages;
  };
  self.rendezvous.exchange(self.position, self.queue, for_each_peer(told), for_each_peer(heard));
  self.queue.finish();

  std::vector<Message> sends;
  std::vector<Message> receives;
  for (size_t run = 0; run < sizes.size(); ++run) {
    sends.push_back(rows(group[run / per_peer], runs.input, starts[run], sizes[run]));
    receives.push_back(rows(group[run / per_peer], runs.output, heard[run][0], heard[run][1]));
  }
  self.rendezvous.exchange(self.position, self.queue, sends, receives);
}

}  // namespace

void run_exchange(const program::ExchangeThunk& thunk, const Participant& self) {
  if (!thunk.ragged) return follow_routes(thunk, self);
  for (const Dims& group : thunk.groups) {
    if (contains(group, self.position)) send_runs(*thunk.ragged, group, self);
  }
}

}  // namespace jaxe::runtime
