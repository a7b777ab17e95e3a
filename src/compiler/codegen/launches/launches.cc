#include "compiler/codegen/launches/launches.h"

#include "compiler/codegen/launches/guards.h"
#include "compiler/codegen/launches/merging.h"
#include "compiler/codegen/launches/parallel_kernel.h"
#include "compiler/codegen/launches/while_kernel.h"
#include "program/inspect.h"

namespace jaxe::codegen {
namespace {

using program::Sequence;
using program::Thunk;

// The memory kinds of the ports are not known yet.
std::vector<bool> slots_on_device(const program::Program& program) {
  using enum program::Slot::Kind;
  std::vector<bool> is_on_device;
  for (const program::Slot& slot : program.slots)
    is_on_device.push_back(slot.kind == kTemporary || slot.kind == kConstant);
  program::for_each_thunk(program.thunks, [&](const Thunk& thunk) {
    if (const auto* launch = std::get_if<program::KernelThunk>(&thunk.action)) {
      for (const program::Slice& argument : launch->arguments) is_on_device[argument.slot] = true;
    }
  });
  return is_on_device;
}

void move_control_flow_to_device(Sequence& thunks, const LaunchContext& context, bool guards) {
  Sequence out;
  for (Thunk& thunk : thunks) {
    auto* loop = std::get_if<program::WhileThunk>(&thunk.action);
    const auto* conditional = std::get_if<program::ConditionalThunk>(&thunk.action);
    if (loop && loop->shares && is_gpu(context.target)) {
      if (append_parallel_kernel(thunk, context, out)) continue;
      loop->shares.reset();
    }
    if (loop && !loop->shares && append_while_kernel(thunk, context, out)) continue;
    std::optional<LaunchContext> in_shares;
    if (loop && loop->shares) in_shares.emplace(context).shares = loop->shares;
    for (Sequence* inner : inner_sequences(thunk))
      move_control_flow_to_device(*inner, in_shares ? *in_shares : context, guards);
    if (guards && conditional && append_guarded_branches(*conditional, context, out)) continue;
    if (guards && loop) guard_trips(*loop, context);
    out.push_back(std::move(thunk));
  }
  thunks = std::move(out);
}

void merge_everywhere(Sequence& thunks, const LaunchContext& context) {
  for (Thunk& thunk : thunks) {
    for (Sequence* inner : inner_sequences(thunk)) merge_everywhere(*inner, context);
  }
  merge_launches(thunks, context);
}

}  // namespace

std::vector<Sequence*> inner_sequences(Thunk& thunk) {
  if (auto* loop = std::get_if<program::WhileThunk>(&thunk.action))
    return {&loop->condition, &loop->body};
  std::vector<Sequence*> branches;
  if (auto* conditional = std::get_if<program::ConditionalThunk>(&thunk.action)) {
    for (Sequence& branch : conditional->branches) branches.push_back(&branch);
  }
  return branches;
}

void save_launches(program::Program& program, KernelModule& module, const Target& target,
                   bool merges) {
  const LaunchContext context{module, target, slots_on_device(program)};
  merges &= is_gpu(target);
  move_control_flow_to_device(program.thunks, context, merges);
  if (merges) merge_everywhere(program.thunks, context);
}

}  // namespace jaxe::codegen
