// ONEAPI_DEVICE_SELECTOR: terms such as "level_zero:0,1", "*:gpu", "level_zero:*.*" or
// "!opencl:cpu", joined by semicolons.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

class Selector {
 public:
  // A device or a tile, with its number among its backend's devices.
  struct Place {
    Backend backend = Backend::kOpenCl;
    bool is_cpu = false;
    int number = 0;
    std::optional<int> tile;
    bool has_tiles = false;
  };

  // Empty text accepts every whole device. Bad text raises an error.
  explicit Selector(std::string_view text);

  bool accepts(const Place& place) const;
  bool names_by_number(const Place& place) const;
  bool names(Backend backend) const;
  // False only if no GPU of `backend` can be accepted, so that its driver need not be loaded.
  bool may_accept_gpu(Backend backend) const;

 private:
  struct Term {
    bool discards = false;
    std::string backend;
    std::string device;
    std::string tile;  // empty for the whole device
  };

  static bool covers(const Term& term, Backend backend);
  static bool matches(const Term& term, const Place& place);
  template <typename Condition>
  bool any_term(bool discards, Condition condition) const;

  std::vector<Term> terms_;
};

// As the selector spells it.
const char* name_of(Backend backend);

}  // namespace jaxe::driver
