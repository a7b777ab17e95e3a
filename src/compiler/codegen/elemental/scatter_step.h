// One element of a scatter, for both schedules. An index is one into the updates.
#pragma once

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen {

struct Destination {
  Indices index;
  Index position;
  Value is_inside;  // a window that is not wholly inside the operand is dropped
};

Destination scatter_destination(const FusionContext& context, const Indices& index);

// The current values combined with the updates at `index`.
Numbers scatter_combine(const FusionContext& context, const Numbers& current, const Indices& index);

// Loads, combines and stores.
void scatter_apply(const FusionContext& context, const Indices& index, const Tail& tail = {});

}  // namespace jaxe::codegen
