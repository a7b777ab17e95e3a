// Control flow that a GPU decides by itself: every launch is enqueued, and first reads whether it
// is to do anything. An idle launch costs far less than a wait for the host.
#pragma once

#include "compiler/codegen/launches/wrapper.h"

namespace jaxe::codegen {

// Appends the launches of all branches, if they are few. Otherwise returns false.
bool append_guarded_branches(const program::ConditionalThunk& conditional,
                             const LaunchContext& context, program::Sequence& thunks);

// Makes a loop whose length depends on data a guarded one, if its trips are short.
void guard_trips(program::WhileThunk& loop, const LaunchContext& context);

}  // namespace jaxe::codegen
