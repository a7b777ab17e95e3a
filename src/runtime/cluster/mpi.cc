#include "runtime/cluster/mpi.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace jaxe::cluster {
namespace {

// Values of the MPICH ABI.
constexpr int kByte = 0x4c00010d;
constexpr int kErrorsReturn = 0x54000001;
constexpr int kThreadSerialized = 2;
constexpr int kThreadMultiple = 3;
constexpr int kErrorTruncate = 14;
constexpr int kLevelZeroSupport = 1;
constexpr size_t kLongestError = 1024;
constexpr size_t kLongestVersion = 8192;
constexpr const char* kLibraryName = "libmpi.so.12";

struct Search {
  std::mutex mutex;
  Mpi* found = nullptr;
};

Search& search() {
  static auto* const state = new Search;
  return *state;
}

std::vector<std::string> candidates(const Settings& settings) {
  if (!settings.mpi_library.empty()) return {settings.mpi_library};
  std::vector<std::string> libraries;
  std::error_code ignored;
  for (const std::string& prefix : driver::search_prefixes()) {
    const std::string library = concat(prefix, "/lib/", kLibraryName);
    if (std::filesystem::exists(library, ignored)) libraries.push_back(library);
  }
  libraries.insert(libraries.end(), {kLibraryName, "libmpich.so.12"});
  return libraries;
}

}  // namespace

bool Mpi::was_launched() { return std::getenv("PMI_RANK") || std::getenv("PMIX_RANK"); }

Mpi& Mpi::load(const Settings& settings) {
  const std::lock_guard lock(search().mutex);
  if (search().found) return *search().found;
  std::vector<std::string> failures;
  for (const std::string& library : candidates(settings)) {
    try {
      return *(search().found = new Mpi(library));
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  fail(ErrorCode::kNotFound, "found no MPI library (", join(failures, "; "),
       "). `pip install 'jaxe[mpi]'` brings one, and JAXE_MPI_LIBRARY names your own");
}

Mpi::Mpi(const std::string& path) : library_(path) {
  // The same names take other types there, and the first call would crash.
  int (*describe)(char*, int*) = nullptr;
  library_.bind(describe, "MPI_Get_library_version");
  std::string version(kLongestVersion, '\0');
  int length = 0;
  describe(version.data(), &length);
  if (version.starts_with("Open MPI") || path.find("libmpi_abi") != path.npos) {
    fail(ErrorCode::kNotFound, path, " does not have the MPICH ABI");
  }
  library_.bind(initialized_, "MPI_Initialized");
  library_.bind(finalized_, "MPI_Finalized");
  library_.bind(init_thread_, "MPI_Init_thread");
  library_.bind(query_thread_, "MPI_Query_thread");
  library_.bind(finalize_, "MPI_Finalize");
  library_.bind(error_string_, "MPI_Error_string");
  library_.bind(error_class_, "MPI_Error_class");
  library_.bind(comm_size_, "MPI_Comm_size");
  library_.bind(comm_split_, "MPI_Comm_split");
  library_.bind(comm_set_errhandler_, "MPI_Comm_set_errhandler");
  library_.bind(bcast_, "MPI_Bcast");
  library_.bind(isend_, "MPI_Isend");
  library_.bind(irecv_, "MPI_Irecv");
  library_.bind(recv_, "MPI_Recv");
  library_.bind(iprobe_, "MPI_Iprobe");
  library_.bind(test_, "MPI_Test");
  library_.bind(cancel_, "MPI_Cancel");
  library_.bind(get_count_, "MPI_Get_count");
}

std::unique_lock<std::mutex> Mpi::lock() {
  std::unique_lock held(mutex_);
  int is_finalized = 0;
  finalized_(&is_finalized);
  if (is_finalized || is_abandoned_) fail(ErrorCode::kUnavailable, "MPI has been shut down");
  return held;
}

void Mpi::check(int code, const char* action) const {
  if (code == 0) return;
  char text[kLongestError] = {};
  int length = 0;
  error_string_(code, text, &length);
  fail(ErrorCode::kUnavailable, "MPI cannot ", action, ": ", text);
}

void Mpi::start() {
  const auto held = lock();
  if (is_started_) return;
  int is_initialized = 0;
  int level = 0;
  initialized_(&is_initialized);
  if (is_initialized) {
    query_thread_(&level);
  } else {
    check(init_thread_(nullptr, nullptr, kThreadMultiple, &level), "start");
    owner_ = getpid();
    const auto at_exit = [](int status, void* self) {
      if (status == 0) static_cast<Mpi*>(self)->finalize();
    };
    on_exit(at_exit, this);
  }
  if (level < kThreadSerialized) {
    fail(ErrorCode::kFailedPrecondition,
         "MPI serves one thread only: start it with MPI_THREAD_MULTIPLE");
  }
  if (level < kThreadMultiple && is_initialized) {
    log_line(LogLevel::kWarning,
             "MPI was started with MPI_THREAD_SERIALIZED, and jaxe calls it from its own threads: "
             "make no MPI call "
             "while a program with collectives runs, or start it with MPI_THREAD_MULTIPLE");
  }
  is_started_ = true;
}

void Mpi::finalize() {
  if (owner_ != getpid()) return;
  const std::lock_guard held(mutex_);
  int is_finalized = 0;
  finalized_(&is_finalized);
  if (!is_finalized && !is_abandoned_) finalize_();
}

void Mpi::abandon() {
  const std::lock_guard held(mutex_);
  is_abandoned_ = true;
}

bool Mpi::is_gpu_aware() {
  const auto held = lock();
  int (*query)(int, int*) = nullptr;
  driver::assign(query, library_.find("MPIX_GPU_query_support"));
  int is_supported = 0;
  return query && query(kLevelZeroSupport, &is_supported) == 0 && is_supported;
}

int Mpi::size(Communicator communicator) {
  const auto held = lock();
  int count = 0;
  check(comm_size_(communicator, &count), "count the processes");
  return count;
}

Mpi::Communicator Mpi::reorder_world(int key) {
  const auto held = lock();
  Communicator made = 0;
  check(comm_split_(kWorld, 0, key, &made), "make a communicator");
  check(comm_set_errhandler_(made, kErrorsReturn), "return errors");
  return made;
}

std::string Mpi::broadcast(std::string text) {
  const auto held = lock();
  auto size = static_cast<int>(text.size());
  check(bcast_(&size, sizeof size, kByte, 0, kWorld), "broadcast");
  text.resize(size);
  check(bcast_(text.data(), size, kByte, 0, kWorld), "broadcast");
  return text;
}

Mpi::Request Mpi::send(const void* data, int size, int rank, int tag, Communicator communicator) {
  const auto held = lock();
  Request request = 0;
  check(isend_(data, size, kByte, rank, tag, communicator, &request), "send");
  return request;
}

Mpi::Request Mpi::receive(void* data, int size, int rank, int tag, Communicator communicator) {
  const auto held = lock();
  Request request = 0;
  check(irecv_(data, size, kByte, rank, tag, communicator, &request), "receive");
  return request;
}

std::optional<int> Mpi::test(Request& request) {
  const auto held = lock();
  int is_complete = 0;
  Status status{};
  const int code = test_(&request, &is_complete, &status);
  int kind = 0;
  if (code != 0 && error_class_(code, &kind) == 0 && kind == kErrorTruncate) return -1;
  check(code, "complete a transfer");
  if (!is_complete) return {};
  int count = 0;
  get_count_(&status, kByte, &count);
  return count;
}

void Mpi::cancel(Request& request) {
  const auto held = lock();
  check(cancel_(&request), "cancel a transfer");
}

std::optional<std::pair<int, std::string>> Mpi::take(int tag, Communicator communicator) {
  const auto held = lock();
  int has_come = 0;
  Status status{};
  check(iprobe_(kAnySource, tag, communicator, &has_come, &status), "look for messages");
  if (!has_come) return {};
  int count = 0;
  get_count_(&status, kByte, &count);
  std::string bytes(count, '\0');
  check(recv_(bytes.data(), count, kByte, status.source, tag, communicator, &status), "receive");
  return std::pair(status.source, std::move(bytes));
}

}  // namespace jaxe::cluster
