#include "plugin/service/tuning/results.h"

#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"

namespace jaxe::pjrt {
namespace {

constexpr std::string_view kTitle = "jaxe tuning results, format 1";
constexpr std::string_view kColumns =
    "# kernel, winning variant and its kernel, ns before and after, op";
constexpr size_t kNameLength = 32;

std::atomic<TuningResults*> last_used = nullptr;

std::string heading(const std::string& device) {
  return concat(kTitle, '\n', device, '\n', kColumns, '\n');
}

std::string line_of(const std::string& contest, const TuningResult& result) {
  const auto nanoseconds = [](double seconds) { return static_cast<int64_t>(seconds * 1e9); };
  return concat(contest, ' ', result.winner.number, ' ', result.winner.name, ' ',
                nanoseconds(result.default_seconds), ' ', nanoseconds(result.seconds), ' ',
                result.label, '\n');
}

std::optional<std::pair<std::string, TuningResult>> parse(const std::string& line) {
  std::istringstream words(line);
  std::string contest;
  TuningResult result;
  words >> contest >> result.winner.number >> result.winner.name >> result.default_seconds >>
      result.seconds >> std::ws;
  if (!std::getline(words, result.label) || contest.size() != kNameLength ||
      result.winner.name.size() != kNameLength || result.winner.number < 0) {
    return std::nullopt;
  }
  result.default_seconds *= 1e-9;
  result.seconds *= 1e-9;
  return std::pair(contest, result);
}

// Without comments, blank lines and the spaces round each.
std::vector<std::string> lines_of(std::istream& file) {
  constexpr std::string_view kSpaces = " \t\r";
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find_first_not_of(kSpaces);
    if (first != line.npos && line[first] != '#')
      lines.push_back(line.substr(first, line.find_last_not_of(kSpaces) + 1 - first));
  }
  return lines;
}

}  // namespace

TuningResults::TuningResults(const std::string& device, const Settings& settings)
    : device_(device) {
  if (!settings.cache_dir.empty()) {
    cache_file_ = concat(settings.cache_dir, "/tuning/", digest_of(device).hex(), ".txt");
    load(cache_file_, true);
  }
  if (!settings.tuning_file.empty()) load(settings.tuning_file, false);
}

TuningResults& TuningResults::of(const std::string& device, const Settings& settings) {
  static auto* const mutex = new std::mutex;
  static auto* const by_device = new std::map<std::string, TuningResults*>;
  const std::lock_guard lock(*mutex);
  TuningResults*& results = (*by_device)[device];
  if (results == nullptr) results = new TuningResults(device, settings);
  return *(last_used = results);
}

std::string TuningResults::exported() {
  TuningResults* results = last_used;
  if (results == nullptr) invalid("nothing has been compiled for a device yet");
  const std::lock_guard lock(results->mutex_);
  if (!results->cache_file_.empty()) results->load(results->cache_file_, true);
  return results->text();
}

// A process that was killed can leave half a line in the cache, which costs only that kernel.
void TuningResults::load(const std::string& path, bool is_in_cache) {
  std::ifstream file(path);
  const auto ignore = [&](const auto&... reason) {
    if (!is_in_cache)
      log_once(LogLevel::kWarning, concat("JAXE_TUNING_FILE=", path, " is ignored: ", reason...));
  };
  if (!file) return ignore("it cannot be read");
  const std::vector<std::string> lines = lines_of(file);
  std::map<std::string, TuningResult> found;
  if (!is_in_cache) {
    if (lines.size() < 2 || !lines[0].ends_with(kTitle))
      return ignore("it is not UTF-8 text that starts with \"", kTitle, '"');
    if (lines[1] != device_) return ignore("it is for ", lines[1], ", and this is ", device_);
  }
  for (size_t i = is_in_cache ? 0 : 2; i < lines.size(); ++i) {
    const auto entry = parse(lines[i]);
    if (entry) found.insert(*entry);
    if (!entry && !is_in_cache) return ignore("this line is damaged: ", lines[i].substr(0, 120));
  }
  results_.merge(found);
}

std::string TuningResults::text() const {
  std::string text = heading(device_);
  for (const auto& [contest, result] : results_) text += line_of(contest, result);
  return text;
}

std::optional<codegen::Winner> TuningResults::winner_of(const std::string& contest) const {
  const std::lock_guard lock(mutex_);
  const auto found = results_.find(contest);
  return found == results_.end() ? std::nullopt : std::optional(found->second.winner);
}

void TuningResults::add(const std::string& contest, const TuningResult& result) {
  const std::lock_guard lock(mutex_);
  results_[contest] = result;
  if (cache_file_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(cache_file_).parent_path(), error);
  const bool is_new = !std::filesystem::exists(cache_file_, error);
  std::ofstream file(cache_file_, std::ios::app);
  if (!(file << concat(is_new ? heading(device_) : "", line_of(contest, result)) << std::flush))
    log_once(LogLevel::kWarning, concat("the results of tuning cannot be kept in ", cache_file_));
}

std::string TuningResults::fingerprint() const {
  const std::lock_guard lock(mutex_);
  std::string winners;
  for (const auto& [contest, result] : results_) {
    if (result.winner.number != 0) winners += contest + result.winner.name;
  }
  return winners.empty() ? "" : digest_of(winners).hex();
}

}  // namespace jaxe::pjrt
