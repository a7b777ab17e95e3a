// What all drivers tell their OpenCL C compiler, and the user when it fails.
#pragma once

#include "base/error.h"

namespace jaxe::driver {

// Their compiler does so when asked, though the drivers report it only where there is float64.
// Unasked, it multiplies by a reciprocal, and 82 / 41 is 1.9999999.
constexpr bool kIntelGpusRoundCorrectly = true;

// Denormals are flushed, as on XLA:CPU.
inline std::string build_options(std::string_view language, bool can_round_correctly) {
  return concat("-cl-std=", language, " -cl-denorms-are-zero -w",
                can_round_correctly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

[[noreturn]] inline void fail_build(std::string_view compiler, int64_t status,
                                    std::string_view log) {
  constexpr size_t kLongestLog = 4000;
  fail(ErrorCode::kInternal, compiler, " could not build the kernels (error ", status, "):\n",
       log.substr(0, kLongestLog));
}

}  // namespace jaxe::driver
