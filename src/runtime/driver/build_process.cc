#include "runtime/driver/build_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/wire.h"

namespace jaxe::driver {
namespace {

constexpr int kIdleMilliseconds = 30'000;
constexpr int kPollMilliseconds = 100;
enum RequestField { kFormat = 1, kName = 2, kText = 3, kPlainFunction = 4 };

template <typename Byte, typename Move>
bool move_all(Byte* data, size_t size, Move move) {
  while (size > 0) {
    const ssize_t moved = move(data, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    data += moved;
    size -= moved;
  }
  return true;
}

bool send_message(int socket, std::string_view message) {
  const auto write = [=](const char* data, size_t size) {
    return send(socket, data, size, MSG_NOSIGNAL);
  };
  const size_t size = message.size();
  return move_all(reinterpret_cast<const char*>(&size), sizeof size, write) &&
         move_all(message.data(), size, write);
}

std::optional<std::string> receive_message(int socket) {
  const auto read = [=](char* data, size_t size) { return recv(socket, data, size, 0); };
  size_t size = 0;
  if (!move_all(reinterpret_cast<char*>(&size), sizeof size, read)) return {};
  std::string message(size, '\0');
  if (!move_all(message.data(), size, read)) return {};
  return message;
}

bool has_input(int socket, int milliseconds) {
  pollfd waiting{.fd = socket, .events = POLLIN};
  return poll(&waiting, 1, milliseconds) != 0;
}

// In a session of its own and with no output, so that it takes no part in the user's terminal.
pid_t spawn(const std::vector<std::string>& command, int input) {
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = -1;
  const int error =
      posix_spawn(&child, arguments.front(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error == 0 ? child : -1;
}

}  // namespace

BuildProcess::BuildProcess(const std::vector<std::string>& command) : parent_(getpid()) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  socket_ = ends[0];
  child_ = spawn(command, ends[1]);
  close(ends[1]);
}

BuildProcess::~BuildProcess() {
  // Only a child that has not been waited for is sure to have the same number still.
  if (child_ > 0 && parent_ == getpid() && waitpid(child_, nullptr, WNOHANG) == 0) {
    kill(child_, SIGKILL);
    waitpid(child_, nullptr, 0);
  }
  if (socket_ >= 0) close(socket_);
}

bool BuildProcess::is_available() const {
  // Between requests, all that can arrive is the end of the stream.
  return child_ > 0 && parent_ == getpid() && !has_input(socket_, 0);
}

void BuildProcess::request(std::string_view binary_format,
                           std::span<const KernelSource> sources) const {
  wire::Writer request;
  request.bytes(kFormat, binary_format);
  for (const KernelSource& source : sources) {
    request.bytes(kName, source.name)
        .bytes(kText, source.text)
        .integer(kPlainFunction, source.plain_function);
  }
  if (!send_message(socket_, request.data())) shutdown(socket_, SHUT_RDWR);
}

std::optional<std::string> BuildProcess::await_binary() const { return receive_message(socket_); }

std::optional<std::string> BuildProcess::await_message(std::chrono::seconds patience) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + patience;
  pollfd waiting{.fd = socket_, .events = POLLIN};
  // In short steps, since a signal ends each of them.
  while (child_ > 0 && Clock::now() < deadline) {
    if (poll(&waiting, 1, kPollMilliseconds) > 0) return receive_message(socket_);
  }
  return has_input(socket_, 0) ? receive_message(socket_) : std::nullopt;
}

void tell_parent(std::string_view message) { send_message(STDIN_FILENO, message); }

void load_compiler(Builder& builder) {
  const KernelSource trivial{"k", "__kernel void k(__global int* x) { *x = 0; }", true};
  builder.build({&trivial, 1});
}

void serve_builds(Builder& builder) {
  if (!has_input(STDIN_FILENO, 0)) load_compiler(builder);
  while (has_input(STDIN_FILENO, kIdleMilliseconds)) {
    const std::optional<std::string> request = receive_message(STDIN_FILENO);
    if (!request) return;
    std::vector<KernelSource> sources;
    for (const wire::Field& field : wire::fields(*request)) {
      if (field.number() == kFormat && field.bytes() != builder.binary_format()) return;
      if (field.number() == kName) sources.push_back({field.bytes()});
      if (sources.empty()) continue;
      if (field.number() == kText) sources.back().text = field.bytes();
      if (field.number() == kPlainFunction) sources.back().plain_function = true;
    }
    if (!send_message(STDIN_FILENO, builder.build(sources)->binary())) return;
  }
}

}  // namespace jaxe::driver
