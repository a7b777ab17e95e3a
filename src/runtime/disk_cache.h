// Built kernels on disk, shared by processes.
//
// A file holds the binary of one batch, behind a checksum, and each of the batch's kernels has a
// link to it. Both appear atomically. Anything missing, damaged or unwritable is only a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jaxe::runtime {

class DiskCache {
 public:
  // Each binary format has a folder of its own under `root`. An empty root turns the cache off.
  DiskCache(const std::string& root, std::string_view binary_format);

  struct Batch {
    std::vector<std::string> keys;  // hexadecimal
    std::string binary;
  };

  bool is_on() const { return !folder_.empty(); }
  std::optional<Batch> find(const std::string& key) const;
  void store(const Batch& batch) const;

 private:
  std::string folder_;
};

}  // namespace jaxe::runtime
