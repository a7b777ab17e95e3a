#include "base/settings.h"

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/target.h"

namespace jaxe {
namespace {

constexpr int kMaxCpuDevices = 1024;
constexpr int kMaxInFlight = 1000000;
constexpr std::string_view kWrapping = " \t\r\n\"'";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Files of variables keep the quotes and line ends that a shell would drop. "none" is no value.
std::string as_meant(const char* name) {
  const std::string text = variable(name);
  const size_t first = text.find_first_not_of(kWrapping);
  if (first == text.npos) return "";
  const std::string inner = text.substr(first, text.find_last_not_of(kWrapping) + 1 - first);
  return lower_case_without_spaces(inner) == "none" ? "" : inner;
}

// No shell has expanded the ~ of a value from such a file, or from os.environ.
std::string path_in(const char* name) {
  std::string path = as_meant(name);
  if (!path.starts_with('~')) return path;
  const std::string user = path.substr(0, path.find('/'));
  glob_t found{};
  const std::string home =
      glob(user.c_str(), GLOB_TILDE_CHECK, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  if (!home.starts_with('/'))
    invalid(name, "=\"", variable(name), "\" is not valid: there is no home folder ", user);
  return home + path.substr(user.size());
}

// Gives `parse` the value in lower case and without spaces, unless there is none.
template <typename Value, typename Parse>
void read(const char* name, std::string_view expected, Parse parse, Value& value) {
  const std::string text = lower_case_without_spaces(as_meant(name));
  if (text.empty()) return;
  const auto parsed = parse(text);
  if (!parsed) invalid(name, "=\"", variable(name), "\" is not valid: it takes ", expected);
  value = *parsed;
}

template <int kMax>
std::optional<int> parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1 || count > kMax) return {};
  return count;
}

std::optional<bool> parse_switch(std::string_view text) {
  if (text == "1" || text == "true" || text == "on" || text == "yes") return true;
  if (text == "0" || text == "false" || text == "off" || text == "no") return false;
  return {};
}

std::optional<int64_t> parse_bytes(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return {};
  std::string_view unit(end, text.end());
  const size_t prefix = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit.front());
  if (prefix != unit.npos) {
    number = std::ldexp(number, 10 * static_cast<int>(prefix + 1));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if (!unit.empty() && unit != "b") return {};
  if (!(number >= 1 && number < 0x1p62)) return {};
  return static_cast<int64_t>(number);
}

std::optional<double> parse_seconds(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {{"", 1},   {"s", 1},    {"ms", 1e-3},
                                                            {"m", 60}, {"min", 60}, {"h", 3600}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !(number > 0)) return {};
  for (const auto& [unit, seconds] : kUnits) {
    if (unit == std::string_view(end, text.end())) return number * seconds;
  }
  return {};
}

std::optional<std::string> parse_target(const std::string& text) {
  const std::vector<std::string> names = gpu_names();
  if (std::find(names.begin(), names.end(), text) == names.end()) return {};
  return text;
}

std::optional<DebugModes> parse_debug_modes(std::string_view text) {
  DebugModes modes;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(','));
    bool* mode = word == "unfused"       ? &modes.unfused
                 : word == "checked"     ? &modes.checked
                 : word == "specialized" ? &modes.specialized
                 : word == "emulated"    ? &modes.emulated
                                         : nullptr;
    if (mode == nullptr) return {};
    *mode = true;
    text.remove_prefix(std::min(text.size(), word.size() + 1));
  }
  return modes;
}

std::optional<LibraryUse> parse_library_use(std::string_view text) {
  if (text == "all") return LibraryUse::kAll;
  const std::optional<bool> is_on = text == "auto" ? true : parse_switch(text);
  if (!is_on) return {};
  return *is_on ? LibraryUse::kAuto : LibraryUse::kOff;
}

std::string cache_directory() {
  if (std::getenv("JAXE_CACHE_DIR")) return path_in("JAXE_CACHE_DIR");
  if (const std::string xdg = variable("XDG_CACHE_HOME"); xdg.starts_with('/')) {
    return xdg + "/jaxe";
  }
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/jaxe";
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings{.tests_direct_calls = true};
  read("JAXE_CPU_DEVICES", concat("a number from 1 to ", kMaxCpuDevices),
       parse_count<kMaxCpuDevices>, settings.cpu_devices);
  read("JAXE_SHAREABLE_MEMORY", "true or false", parse_switch, settings.shareable_memory);
  read("JAXE_MEMORY_LIMIT", "a number of bytes, such as 512M or 8GiB", parse_bytes,
       settings.memory_limit);
  read("JAXE_CACHE_LIMIT", "a number of bytes, such as 512M or 8GiB", parse_bytes,
       settings.cache_limit);
  read("JAXE_MAX_IN_FLIGHT", concat("a number from 1 to ", kMaxInFlight), parse_count<kMaxInFlight>,
       settings.max_in_flight);
  read("JAXE_PEER_TIMEOUT", "a time, such as 30s or 5min", parse_seconds, settings.peer_timeout);
  read("JAXE_AUTOTUNE", "true or false", parse_switch, settings.autotune);
  read("JAXE_IPC", "true or false", parse_switch, settings.ipc);
  read("JAXE_MPI_GPU_AWARE", "true or false", parse_switch, settings.mpi_is_gpu_aware);
  read("JAXE_TARGET", "one of " + join(gpu_names(), ", "), parse_target, settings.target);
  read("JAXE_DEBUG", "unfused, checked, specialized or emulated, with commas between",
       parse_debug_modes, settings.debug);
  read("JAXE_LIBRARIES", "auto, off or all", parse_library_use, settings.libraries);
  if (lower_case_without_spaces(variable("JAXE_LIBRARIES")) == "none")
    settings.libraries = LibraryUse::kOff;
  settings.device_selector = variable("ONEAPI_DEVICE_SELECTOR");
  settings.opencl_driver = path_in("JAXE_OPENCL_DRIVER");
  settings.mpi_library = path_in("JAXE_MPI_LIBRARY");
  settings.cache_dir = cache_directory();
  settings.tuning_file = path_in("JAXE_TUNING_FILE");
  settings.dump_dir = path_in("JAXE_DUMP_DIR");
  return settings;
}

}  // namespace jaxe
