// The few lines that jaxe has to tell the user outside an error.
#pragma once

#include <string>

namespace jaxe {

// The values are those of Python's logging.
enum class LogLevel : int { kInfo = 20, kWarning = 30 };

// Without a sink, warnings go to standard error.
void set_log_sink(void (*sink)(LogLevel level, const char* line));
void log_line(LogLevel level, const std::string& line);
// Unless this process has done so before with the same line.
void log_once(LogLevel level, const std::string& line);

}  // namespace jaxe
