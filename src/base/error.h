// The one exception type. It is thrown anywhere, stored in events when work is asynchronous, and
// turned into a PJRT error at the C boundary. Nothing in jaxe aborts.
#pragma once

#include <stdexcept>
#include <string>

#include "base/text.h"

namespace jaxe {

// The values are the status codes that PJRT and the XLA FFI share.
enum class ErrorCode {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

template <typename... Parts>
[[noreturn]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

// The caller gave us something wrong.
template <typename... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  fail(ErrorCode::kInvalidArgument, parts...);
}

// The request is valid, and we cannot do it.
template <typename... Parts>
[[noreturn]] void unimplemented(const Parts&... parts) {
  fail(ErrorCode::kUnimplemented, parts...);
}

// One of our own invariants is broken.
template <typename... Parts>
[[noreturn]] void internal(const Parts&... parts) {
  fail(ErrorCode::kInternal, "jaxe internal error: ", parts...);
}

}  // namespace jaxe
