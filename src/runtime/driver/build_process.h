// The child process jaxe-build, and the loop in which it builds kernels.
//
// The two talk over a socket. The child ends when the socket closes, or after a while without work.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

// Nothing here raises an error: a process that cannot start, or fails, just returns no binary.
class BuildProcess {
 public:
  explicit BuildProcess(const std::vector<std::string>& command);
  BuildProcess(const BuildProcess&) = delete;
  ~BuildProcess();

  // Has neither ended nor been inherited through fork().
  bool is_available() const;
  // The child builds only if its builder has the same format.
  void request(std::string_view binary_format, std::span<const KernelSource> sources) const;
  std::optional<std::string> await_binary() const;
  // The next of the child's calls of tell_parent(). Nothing if it ends first, or takes too long.
  std::optional<std::string> await_message(std::chrono::seconds patience) const;

 private:
  const pid_t parent_;
  pid_t child_ = -1;
  int socket_ = -1;
};

// Answers the requests that come on standard input.
void serve_builds(Builder& builder);
void tell_parent(std::string_view message);

// The first build loads the compiler, which a process that is waiting can do beforehand.
void load_compiler(Builder& builder);

}  // namespace jaxe::driver
