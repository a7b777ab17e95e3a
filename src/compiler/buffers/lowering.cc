#include "compiler/buffers/lowering.h"

#include <map>

#include "base/error.h"
#include "compiler/buffers/call_attributes.h"
#include "compiler/buffers/exchanges.h"
#include "compiler/buffers/memory_plan.h"
#include "compiler/buffers/parallel_loops.h"
#include "compiler/hlo/trip_count.h"
#include "compiler/passes/offload.h"
#include "compiler/passes/passes.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using program::Sequence;
using program::Slice;
using program::Slot;
using Slices = std::vector<Slice>;

// The memory that one run of a computation is given.
struct Frame {
  Slices parameters;
  Slices results;
  Slice arena;
};

std::vector<Shape> leaves_of(const std::vector<Instruction*>& instructions) {
  std::vector<Shape> all;
  for (const Instruction* each : instructions) {
    for (Shape& leaf : each->shape.leaves()) all.push_back(std::move(leaf));
  }
  return all;
}

std::vector<program::Buffer> buffers_of(const std::vector<Shape>& shapes, const Slices& slices) {
  std::vector<program::Buffer> buffers;
  for (size_t i = 0; i < shapes.size(); ++i) buffers.push_back({shapes[i], slices[i]});
  return buffers;
}

Slice part_of(const Slice& whole, int64_t offset, std::optional<int64_t> size = std::nullopt) {
  return {whole.slot, whole.offset + offset, size.value_or(whole.size - offset)};
}

const std::string& label_of(const Instruction& instruction) {
  return instruction.metadata.op_name.empty() ? instruction.name : instruction.metadata.op_name;
}

class Lowering {
 public:
  Lowering(const hlo::Module& module, Backend& backend, const hlo::DeviceGrid& grid)
      : module_(module), backend_(backend), grid_(grid) {}

  program::Program run(const Dataflow& flow, const MemoryPlan& plan) {
    program_.name = module_.name;
    program_.replicas = grid_.replicas;
    program_.partitions = grid_.partitions;
    Frame frame;
    for (const Shape& shape : leaves_of(module_.entry()->parameters())) {
      const auto number = static_cast<int32_t>(frame.parameters.size());
      frame.parameters.push_back(add_slot({Slot::Kind::kParameter, shape.byte_size(), number}));
      program_.parameters.push_back({shape, frame.parameters.back().slot});
    }
    for (const Shape& shape : module_.entry()->root()->shape.leaves()) {
      const ArrayId donor = flow.donors[frame.results.size()];
      frame.results.push_back(donor == kNone ? add_slot({Slot::Kind::kOutput, shape.byte_size()})
                                             : frame.parameters[donor]);
      if (donor != kNone) program_.slots[frame.results.back().slot].kind = Slot::Kind::kDonated;
      program_.results.push_back({shape, frame.results.back().slot});
    }
    if (plan.arena_bytes > 0) frame.arena = add_slot({Slot::Kind::kTemporary, plan.arena_bytes});
    if (grid_.size() > 1) reserve_ids();
    lower(plan, frame, program_.thunks);
    // The slice of an array of no bytes names the first slot, so there must be one.
    if (program_.slots.empty() && !program_.thunks.empty()) add_slot({Slot::Kind::kTemporary});
    return std::move(program_);
  }

 private:
  Slice add_slot(Slot slot) {
    program_.slots.push_back(slot);
    return {static_cast<int32_t>(program_.slots.size() - 1), 0, slot.size};
  }

  void reserve_ids() {
    program_.constants.resize(sizeof(program::DeviceIds));
    constant_slot_ = add_slot({Slot::Kind::kConstant, sizeof(program::DeviceIds)}).slot;
  }

  Slice id_slice(hlo::Opcode opcode) const {
    using program::DeviceIds;
    const size_t offset = opcode == hlo::Opcode::kReplicaId ? offsetof(DeviceIds, replica)
                                                            : offsetof(DeviceIds, partition);
    return {*constant_slot_, static_cast<int64_t>(offset), sizeof(uint32_t)};
  }

  Slice constant_slice(const std::string& literal) {
    if (!constant_slot_) constant_slot_ = add_slot({Slot::Kind::kConstant}).slot;
    const auto [entry, is_new] = constants_.try_emplace(literal);
    if (is_new) {
      std::string& pool = program_.constants;
      entry->second = round_up(std::ssize(pool), program::kAlignment);
      pool.resize(entry->second);
      pool += literal;
      program_.slots[*constant_slot_].size = std::ssize(pool);
    }
    return {*constant_slot_, entry->second, std::ssize(literal)};
  }

  Slice host_slice(const MemoryPlan& plan, const Place& place) {
    const auto [entry, is_new] = host_slices_.try_emplace({&plan, place.position});
    if (is_new) entry->second = add_slot({Slot::Kind::kHostTemporary, place.bytes});
    return entry->second;
  }

  Slice slice_of(const MemoryPlan& plan, ArrayId array, const Frame& frame) {
    const Place& place = plan.places[array];
    switch (place.kind) {
      case Place::Kind::kParameter:
        return frame.parameters[place.position];
      case Place::Kind::kResult:
        return part_of(frame.results[place.position], 0, place.bytes);
      case Place::Kind::kConstant:
        return constant_slice(place.constant->attributes.literal);
      case Place::Kind::kArena:
        return part_of(frame.arena, place.position, place.bytes);
      case Place::Kind::kHost:
        return host_slice(plan, place);
      case Place::Kind::kNowhere:
        break;
    }
    return {};
  }

  void lower(const MemoryPlan& plan, const Frame& frame, Sequence& thunks) {
    const auto slices_of = [&](const std::vector<ArrayId>& arrays) {
      Slices slices;
      for (const ArrayId array : arrays) slices.push_back(slice_of(plan, array, frame));
      return slices;
    };
    int open_exchanges = 0;
    for (const Step& step : plan.steps) {
      const Slice scratch = step.scratch == kNone ? Slice() : slice_of(plan, step.scratch, frame);
      const size_t first = thunks.size();
      const auto constant = [this](const std::string& bytes) { return constant_slice(bytes); };
      open_exchanges += step.is_start;
      if (step.is_end) {
        const Instruction& exchange = *step.instruction;
        thunks.push_back(
            {program::EndThunk{std::string(name_of(exchange.opcode)), --open_exchanges},
             label_of(exchange)});
      } else {
        append(step, {slices_of(step.inputs), slices_of(step.outputs), scratch, constant}, thunks);
      }
      for (size_t i = first; i < thunks.size(); ++i) {
        thunks[i].source = hlo::source_line_of(module_, step.instruction->metadata);
      }
    }
  }

  void append(const Step& step, const codegen::FusionMemory& memory, Sequence& thunks) {
    const Instruction& instruction = *step.instruction;
    const std::string& label = label_of(instruction);
    if (step.is_copy || passes::is_move(instruction)) {
      thunks.push_back({program::CopyThunk{memory.operands[0], memory.outputs[0]}, label});
    } else if (instruction.opcode == hlo::Opcode::kFusion) {
      backend_.append_launches(instruction, memory, thunks);
    } else if (instruction.opcode == hlo::Opcode::kConcatenate) {
      int64_t offset = 0;
      for (const Slice& piece : memory.operands) {
        thunks.push_back(
            {program::CopyThunk{piece, part_of(memory.outputs[0], offset, piece.size)}, label});
        offset += piece.size;
      }
    } else if (step.shares > 0) {
      append_parallel_loop(step, memory, label, thunks);
    } else if (instruction.opcode == hlo::Opcode::kWhile) {
      append_loop(step, memory, label, thunks);
    } else if (instruction.opcode == hlo::Opcode::kConditional) {
      thunks.push_back({lower_conditional(step, memory), label});
    } else if (has_flag(instruction.opcode, hlo::kCollective)) {
      program::ExchangeThunk exchange =
          lower_collective(instruction, grid_, memory.operands, memory.outputs);
      exchange.ends_later = step.is_start;
      thunks.push_back({std::move(exchange), label});
    } else if (instruction.opcode != hlo::Opcode::kCustomCall) {
      thunks.push_back(
          {program::CopyThunk{id_slice(instruction.opcode), memory.outputs[0]}, label});
    } else if (instruction.attributes.custom_call.target != passes::kUninitializedTarget) {
      thunks.push_back({lower_custom_call(instruction, memory), label});
    }
  }

  void append_loop(const Step& step, const codegen::FusionMemory& memory, const std::string& label,
                   Sequence& thunks) {
    const Slices& state = memory.operands;
    const Slice arena = part_of(memory.scratch, program::kAlignment);
    const Frame in_place = {state, state, arena};
    program::WhileThunk loop = {.predicate = part_of(memory.scratch, 0, 1),
                                .trip_count = known_trip_count(*step.instruction)};
    if (!loop.trip_count) lower(step.callees[1], {state, {loop.predicate}, arena}, loop.condition);
    if (step.second_buffers.empty() || !loop.trip_count) {
      lower(step.callees[0], in_place, loop.body);
    } else {
      if (*loop.trip_count % 2 == 1) lower(step.callees[0], in_place, thunks);
      *loop.trip_count /= 2;
      append_there_and_back(step, memory, loop.body);
    }
    thunks.push_back({std::move(loop), label});
  }

  void append_parallel_loop(const Step& step, const codegen::FusionMemory& memory,
                            const std::string& label, Sequence& thunks) {
    const Slice share = part_of(memory.scratch, 0, memory.scratch.size / step.shares);
    const Slice arena = part_of(share, kArenaInShare);
    Slices state = memory.operands;
    Slice& counter = state[hlo::find_trip_number(*step.instruction).value()];
    const Slice zero = std::exchange(counter, part_of(share, 0, counter.size));
    thunks.push_back({program::CopyThunk{zero, counter}, label});
    program::WhileThunk loop = {.predicate = part_of(share, kPredicateInShare, 1),
                                .trip_count = known_trip_count(*step.instruction),
                                .shares = program::Shares{share, step.shares}};
    if (!loop.trip_count) lower(step.callees[1], {state, {loop.predicate}, arena}, loop.condition);
    lower(step.callees[0], {state, state, arena}, loop.body);
    thunks.push_back({std::move(loop), label});
  }

  void append_there_and_back(const Step& step, const codegen::FusionMemory& memory,
                             Sequence& thunks) {
    const Slices& here = memory.operands;
    Slices there;
    for (size_t i = 0; i < here.size(); ++i) {
      const int second_buffer = step.second_buffers[i];
      there.push_back(second_buffer == kNone
                          ? part_of(memory.scratch, step.spare_offsets[i], here[i].size)
                          : here[second_buffer]);
    }
    const Slice arena = part_of(memory.scratch, step.arena_offset);
    lower(step.callees[2], {here, there, arena}, thunks);
    lower(step.callees[2], {there, here, arena}, thunks);
  }

  program::ConditionalThunk lower_conditional(const Step& step,
                                              const codegen::FusionMemory& memory) {
    const std::vector<int> offsets = branch_input_offsets(*step.instruction);
    program::ConditionalThunk conditional = {memory.operands[0]};
    for (size_t i = 0; i < step.callees.size(); ++i) {
      const Slices parameters(memory.operands.begin() + offsets[i],
                              memory.operands.begin() + offsets[i + 1]);
      lower(step.callees[i], {parameters, memory.outputs, memory.scratch},
            conditional.branches.emplace_back());
    }
    return conditional;
  }

  static program::CustomCallThunk lower_custom_call(const Instruction& call,
                                                    const codegen::FusionMemory& memory) {
    program::CustomCallThunk thunk = {call.attributes.custom_call.target,
                                      buffers_of(leaves_of(call.operands()), memory.operands),
                                      buffers_of(call.shape.leaves(), memory.outputs)};
    thunk.origin = describe(call);
    try {
      thunk.attributes = parse_call_attributes(call.attributes.backend_config);
    } catch (const Error& error) {
      fail(error.code(), "cannot read the attributes of ", thunk.origin, ": ", error.what());
    }
    return thunk;
  }

  const hlo::Module& module_;
  Backend& backend_;
  const hlo::DeviceGrid grid_;
  program::Program program_;
  std::optional<int32_t> constant_slot_;
  std::unordered_map<std::string_view, int64_t> constants_;
  std::map<std::pair<const MemoryPlan*, int64_t>, Slice> host_slices_;
};

}  // namespace

program::Program lower(const hlo::Module& module, const ModuleDataflow& flows, Backend& backend,
                       const hlo::DeviceGrid& grid) {
  return Lowering(module, backend, grid)
      .run(flows.at(module.entry()), plan_memory(module, flows, backend));
}

}  // namespace jaxe::compiler
