// How the processes of a job tell each other things while they start: through a key-value store
// that the client lends.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace jaxe::cluster {

struct Store {
  int process_index = 0;
  int process_count = 1;
  std::function<void(const std::string& key, const std::string& value)> put;
  // Waits for the key.
  std::function<std::string(const std::string& key)> get;

  // The values of all processes, in their order. Each calls it, once for each `topic`.
  std::vector<std::string> gather(const std::string& topic, const std::string& value) const;
};

}  // namespace jaxe::cluster
