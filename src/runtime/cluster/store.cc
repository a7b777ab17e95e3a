#include "runtime/cluster/store.h"

#include "base/archive.h"

namespace jaxe::cluster {

// The first process collects for all, so that requests grow with the count and not its square.
std::vector<std::string> Store::gather(const std::string& topic, const std::string& value) const {
  std::vector<std::string> values{value};
  if (process_count == 1) return values;
  if (process_index != 0) {
    put(concat(topic, "/", process_index), value);
    const std::string sealed = get(topic + "/all");
    archive::Reader(sealed, "what process 0 sent")(values);
    return values;
  }
  for (int other = 1; other < process_count; ++other) {
    values.push_back(get(concat(topic, "/", other)));
  }
  archive::Writer writer;
  writer(values);
  put(topic + "/all", writer.seal());
  return values;
}

}  // namespace jaxe::cluster
