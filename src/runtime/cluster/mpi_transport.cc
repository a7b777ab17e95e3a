#include "runtime/cluster/mpi_transport.h"

#include <algorithm>
#include <deque>

namespace jaxe::cluster {
namespace {

constexpr int64_t kPieceBytes = int64_t{2} << 20;
constexpr size_t kMaxPiecesUnderWay = 4;
constexpr int kFarewellTag = 0;
// Libraries send this much without waiting for the receiver.
constexpr size_t kLongestReason = 1000;
constexpr std::chrono::milliseconds kTimeToWindUp{200};

}  // namespace

// The last piece is never full, so that a receiver notices any other size than its own.
class MpiTransport::Pieces final : public Passage {
 public:
  Pieces(MpiTransport& transport, End own, const runtime::Message& message, bool sends)
      : transport_(transport), own_(own), message_(message), sends_(sends) {
    const Member& self = transport.topology_.members[own.device.global_id()];
    const Member& peer = transport.topology_.members[message.peer];
    const Member& receiver = sends ? peer : self;
    const auto receivers = std::ssize(transport.topology_.processes[receiver.process].devices);
    rank_ = peer.process;
    tag_ = 1 + (sends ? self : peer).position * static_cast<int>(receivers) + receiver.position;
  }

  ~Pieces() override {
    if (under_way_.empty()) return;
    runtime::outcome_of([&] { wind_up(); });
    if (under_way_.empty()) return;
    transport_.mpi_.abandon();
    // A network card may yet write there.
    const std::lock_guard lock(transport_.mutex_);
    std::ranges::move(under_way_, std::back_inserter(leaked()));
  }

  bool advance() override {
    const bool can_start = next_ <= message_.size && under_way_.size() < kMaxPiecesUnderWay;
    if (can_start) start_piece();
    return finish_piece() || can_start;
  }

  bool is_done() const override { return next_ > message_.size && under_way_.empty(); }

 private:
  struct Piece {
    char* data = nullptr;
    int size = 0;
    runtime::Block staged;
    Mpi::Request request = 0;
  };

  static std::deque<Piece>& leaked() {
    static auto* const pieces = new std::deque<Piece>;
    return *pieces;
  }

  void copy(char* destination, const char* source, int size) const {
    own_.queue.copy(destination, source, size);
    own_.queue.finish();
  }

  void start_piece() {
    Piece piece{message_.data + next_,
                static_cast<int>(std::min(kPieceBytes, message_.size - next_))};
    next_ += kPieceBytes;
    void* address = own_.device.driver().native_address(piece.data);
    if (!message_.host_can_access && !transport_.takes_device_memory_ && piece.size > 0) {
      piece.staged = own_.device.pinned_memory().pool->allocate(piece.size);
      address = piece.staged.data();
      if (sends_) copy(piece.staged.data(), piece.data, piece.size);
    }
    Mpi& mpi = transport_.mpi_;
    piece.request = sends_
                        ? mpi.send(address, piece.size, rank_, tag_, transport_.communicator_)
                        : mpi.receive(address, piece.size, rank_, tag_, transport_.communicator_);
    under_way_.push_back(std::move(piece));
  }

  bool finish_piece() {
    if (under_way_.empty()) return false;
    const std::optional<int> size = transport_.mpi_.test(under_way_.front().request);
    if (!size) return false;
    const Piece piece = std::move(under_way_.front());
    under_way_.pop_front();
    if (sends_) return true;
    if (*size != piece.size) {
      fail_as_mismatched(message_.peer, own_.device.global_id(), message_.size);
    }
    if (piece.staged.data()) copy(piece.data, piece.staged.data(), piece.size);
    return true;
  }

  // A receive that has begun cannot be cancelled, and neither can any send.
  void wind_up() {
    for (Piece& piece : under_way_) {
      if (!sends_) transport_.mpi_.cancel(piece.request);
    }
    const auto has_ended = [&] {
      while (!under_way_.empty() && transport_.mpi_.test(under_way_.front().request)) {
        under_way_.pop_front();
      }
      return under_way_.empty();
    };
    spin_until(has_ended, kTimeToWindUp);
  }

  MpiTransport& transport_;
  const End own_;
  const runtime::Message message_;
  const bool sends_;
  int rank_ = 0;
  int tag_ = 0;
  int64_t next_ = 0;
  std::deque<Piece> under_way_;
};

MpiTransport::MpiTransport(const Topology& topology, int process, driver::Backend backend,
                           const Settings& settings)
    : topology_(topology), process_(process), mpi_(Mpi::load(settings)) {
  mpi_.start();
  if (const int launched = mpi_.size(Mpi::kWorld); launched != std::ssize(topology.processes)) {
    fail(ErrorCode::kFailedPrecondition, "MPI's launch has ", launched,
         " processes, and JAX's job ", topology.processes.size());
  }
  communicator_ = mpi_.reorder_world(process);
  takes_device_memory_ = settings.mpi_is_gpu_aware.value_or(
      backend == driver::Backend::kLevelZero && mpi_.is_gpu_aware());
}

// Libraries warn of messages that nobody has received.
MpiTransport::~MpiTransport() {
  runtime::outcome_of([&] { farewell_of(process_); });
}

std::unique_ptr<Passage> MpiTransport::send(End own, const runtime::Message& message) {
  return std::make_unique<Pieces>(*this, own, message, true);
}

std::unique_ptr<Passage> MpiTransport::receive(End own, const runtime::Message& message) {
  return std::make_unique<Pieces>(*this, own, message, false);
}

void MpiTransport::say(const Farewell& farewell) {
  const std::string bytes =
      concat(farewell.has_failed ? 'F' : 'L', farewell.reason.substr(0, kLongestReason));
  std::vector<Mpi::Request> requests;
  for (int other = 0; other < std::ssize(topology_.processes); ++other) {
    if (other == process_) continue;
    requests.push_back(mpi_.send(bytes.data(), static_cast<int>(bytes.size()), other, kFarewellTag,
                                 communicator_));
  }
  const auto have_left = [&] {
    std::erase_if(requests, [&](Mpi::Request& each) { return mpi_.test(each).has_value(); });
    return requests.empty();
  };
  if (!spin_until(have_left, kTimeToWindUp)) mpi_.abandon();
}

std::optional<Farewell> MpiTransport::farewell_of(int process) {
  const std::lock_guard lock(mutex_);
  while (const auto message = mpi_.take(kFarewellTag, communicator_)) {
    Farewell& known = farewells_[message->first];
    if (!known.has_failed) known = {message->second.starts_with('F'), message->second.substr(1)};
  }
  const auto found = farewells_.find(process);
  return found == farewells_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace jaxe::cluster
