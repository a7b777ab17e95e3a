#include "plugin/pjrt/key_value_store.h"

#include <algorithm>
#include <atomic>
#include <climits>

#include "plugin/pjrt/api.h"

namespace jaxe::pjrt {
namespace {

// Processes reach their first use of JAX at quite different times.
constexpr double kMinTimeoutSeconds = 300;

using MakeFailure = Failure* (*)(ErrorCode, const char*, size_t);

constexpr MakeFailure kMakeFailure = [](ErrorCode code, const char* text, size_t size) {
  return make_failure(Error(code, std::string(text, size)));
};

struct GetArgs {
  Header header{sizeof(GetArgs)};
  Text key;
  int timeout_ms = 0;
  const MakeFailure* make_failure = &kMakeFailure;
  void* state = nullptr;
  char* value = nullptr;
  size_t size = 0;
  void (*release)(char*) = nullptr;
};

struct PutArgs {
  Header header{sizeof(PutArgs)};
  Text key;
  Text value;
  const MakeFailure* make_failure = &kMakeFailure;
  void* state = nullptr;
};

void check(Failure* failure) {
  if (const runtime::Outcome error = take_failure(failure)) {
    fail(error->code(), "jaxe cannot meet the job's other processes, each of which must have it ",
         "installed and enabled: ", error->what());
  }
}

}  // namespace

cluster::Store open_store(const StoreCallbacks& callbacks, int process_index, int process_count,
                          double timeout_seconds) {
  if (process_count == 1) return {};
  if (process_index < 0 || process_index >= process_count || !callbacks.get || !callbacks.put) {
    invalid("a job of ", process_count, " processes needs jax.distributed.initialize()");
  }
  static std::atomic<int> client_count;
  const std::string folder = concat("jaxe/", client_count++, "/");
  const auto timeout_ms = static_cast<int>(
      std::clamp<double>(timeout_seconds * 1000, kMinTimeoutSeconds * 1000, INT_MAX));
  const auto put = [=](const std::string& name, const std::string& value) {
    const std::string key = folder + name;
    PutArgs args{.key = Text(key), .value = Text(value), .state = callbacks.put_state};
    check(callbacks.put(&args));
  };
  const auto get = [=](const std::string& name) {
    const std::string key = folder + name;
    GetArgs args{.key = Text(key), .timeout_ms = timeout_ms, .state = callbacks.get_state};
    check(callbacks.get(&args));
    std::string value(args.value, args.size);
    args.release(args.value);
    return value;
  };
  return {process_index, process_count, put, get};
}

}  // namespace jaxe::pjrt
