#include "base/log.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

namespace jaxe {
namespace {

void print_warnings(LogLevel level, const char* line) {
  if (level == LogLevel::kWarning) std::fprintf(stderr, "%s\n", line);
}

std::atomic<void (*)(LogLevel, const char*)> current_sink = print_warnings;

}  // namespace

void set_log_sink(void (*sink)(LogLevel level, const char* line)) { current_sink = sink; }

void log_line(LogLevel level, const std::string& line) { current_sink.load()(level, line.c_str()); }

void log_once(LogLevel level, const std::string& line) {
  static std::mutex mutex;
  static auto* const said = new std::set<std::string>;
  if (const std::lock_guard lock(mutex); !said->insert(line).second) return;
  log_line(level, line);
}

}  // namespace jaxe
