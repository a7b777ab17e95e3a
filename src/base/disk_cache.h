// Built kernels, compiled programs and verdicts on drivers, on disk and shared by processes.
//
// A file holds the binary of one batch, behind a checksum, and each of the batch's kernels has a
// link to it. Both appear atomically. Anything missing, damaged or unwritable is only a miss.
// Past the limit, the files that were used longest ago are removed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jaxe {

// Where all that is cached lies, and how many bytes it may take. An empty root turns caching off.
struct CachePlace {
  std::string root;
  int64_t limit = 0;
};

class DiskCache {
 public:
  // Each kind of contents and each format has a folder of its own.
  DiskCache(CachePlace place, std::string_view kind, std::string_view format);

  struct Batch {
    std::vector<std::string> keys;  // hexadecimal
    std::string binary;
  };

  bool is_on() const { return !folder_.empty(); }
  std::optional<Batch> find(const std::string& key) const;
  void store(const Batch& batch) const;

 private:
  CachePlace place_;
  std::string folder_;
};

}  // namespace jaxe
