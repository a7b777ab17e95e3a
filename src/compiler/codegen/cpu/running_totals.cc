#include "compiler/codegen/cpu/running_totals.h"

namespace jaxe::codegen::cpu {

RunningTotals::RunningTotals(Builder& builder, const Run& run, const Numbers& initial)
    : builder_(builder), places_in_step_(run.places_in_step), lanes_(run.lanes) {
  if (run.most_steps == 1) {
    for (int64_t place = 0; place < places_in_step_; ++place)
      registers_.emplace_back(initial, lanes_);
    return;
  }
  const int64_t vectors = run.most_steps * places_in_step_;
  for (const Number& number : initial)
    arrays_.push_back(Array::allocate(builder, number.dtype, vectors * lanes_));
  builder.loop(vectors, [&](const Index& vector) {
    store_all(arrays_, vector * lanes_ + builder.lane(lanes_), initial);
  });
}

Index RunningTotals::position(const Step& step, size_t place) const {
  return (step.number * places_in_step_ + static_cast<int64_t>(place)) * lanes_ +
         builder_.lane(lanes_);
}

Numbers RunningTotals::get(const Step& step, size_t place) const {
  return arrays_.empty() ? registers_[place].get()
                         : load_all(builder_, arrays_, position(step, place));
}

void RunningTotals::set(const Step& step, size_t place, const Numbers& totals) const {
  if (arrays_.empty()) return registers_[place].set(totals);
  store_all(arrays_, position(step, place), totals);
}

}  // namespace jaxe::codegen::cpu
