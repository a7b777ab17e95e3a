// What tuning has found on one kind of device, with one driver and one build of jaxe. It is kept as
// text in the cache, a line for each kernel, and an exported file is the same text.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/settings.h"
#include "compiler/codegen/tuning.h"

namespace jaxe::pjrt {

struct TuningResult {
  codegen::Winner winner;
  double default_seconds = 0;
  double seconds = 0;
  std::string label;
};

class TuningResults {
 public:
  // There is one for each description of a device, which lasts as long as the process.
  static TuningResults& of(const std::string& device, const Settings& settings);
  // Of the device that was compiled for last, with what other processes have added.
  static std::string exported();

  std::optional<codegen::Winner> winner_of(const std::string& contest) const;
  void add(const std::string& contest, const TuningResult& result);
  // Changes whenever a kernel would. Empty while all are the defaults.
  std::string fingerprint() const;

 private:
  TuningResults(const std::string& device, const Settings& settings);

  void load(const std::string& path, bool is_in_cache);
  std::string text() const;

  const std::string device_;
  std::string cache_file_;  // empty without a cache
  mutable std::mutex mutex_;
  std::map<std::string, TuningResult> results_;
};

}  // namespace jaxe::pjrt
