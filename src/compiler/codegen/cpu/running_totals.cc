#include "compiler/codegen/cpu/running_totals.h"

namespace jaxe::codegen::cpu {

RunningTotals::RunningTotals(Builder& builder, const Strip& strip, const Numbers& initial)
    : builder_(builder), indices_in_iteration_(strip.indices_in_iteration), lanes_(strip.lanes) {
  if (strip.max_iterations == 1) {
    for (int64_t index = 0; index < indices_in_iteration_; ++index)
      registers_.emplace_back(initial, lanes_);
    return;
  }
  const int64_t vectors = strip.max_iterations * indices_in_iteration_;
  for (const Number& number : initial)
    arrays_.push_back(Array::allocate(builder, number.dtype, vectors * lanes_));
  builder.loop(vectors, [&](const Index& vector) {
    store_all(arrays_, vector * lanes_ + builder.lane(lanes_), initial);
  });
}

Index RunningTotals::position(const Iteration& iteration, size_t index) const {
  return (iteration.number * indices_in_iteration_ + static_cast<int64_t>(index)) * lanes_ +
         builder_.lane(lanes_);
}

Numbers RunningTotals::get(const Iteration& iteration, size_t index) const {
  return arrays_.empty() ? registers_[index].get()
                         : load_all(builder_, arrays_, position(iteration, index));
}

void RunningTotals::set(const Iteration& iteration, size_t index, const Numbers& totals) const {
  if (arrays_.empty()) return registers_[index].set(totals);
  store_all(arrays_, position(iteration, index), totals);
}

}  // namespace jaxe::codegen::cpu
