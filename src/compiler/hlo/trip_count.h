// Recognises loops that count from one constant to another, whether they are fused or not.
#pragma once

#include <optional>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

struct Counter {
  int64_t index = 0;  // in the loop's state
  int64_t first = 0;
  int64_t step = 0;
  int64_t trip_count = 0;
};

std::optional<Counter> find_counter(const Instruction& loop);

}  // namespace jaxe::hlo
