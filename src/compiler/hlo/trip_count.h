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

// The entry of the state that numbers the trips: an s32 that goes up from zero by one, for as long
// as it is below another entry or a constant.
std::optional<int64_t> find_trip_number(const Instruction& loop);

}  // namespace jaxe::hlo
