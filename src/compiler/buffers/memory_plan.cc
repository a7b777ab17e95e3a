// Arrays that take over each other's memory form a chain, and each chain has one place. Ties make
// the first chains. Then chains that end in a result move into its memory, and last, chains grow
// backwards over operands that their kernels may overwrite.
#include "compiler/buffers/memory_plan.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <unordered_set>

#include "compiler/buffers/double_buffering.h"
#include "compiler/buffers/packing.h"
#include "compiler/buffers/parallel_loops.h"
#include "compiler/hlo/trip_count.h"
#include "compiler/passes/offload.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using Kind = Place::Kind;

struct Chain {
  Place place;
  ArrayId head = kNone;
  ArrayId tail = kNone;
  int first = 0;         // the time at which the head is written
  int taken_until = -1;  // the last time at which an earlier chain needs the same place
  int merged_into = kNone;
  bool is_on_host = false;
};

struct Life {
  int chain = kNone;
  int last = 0;
  int step = kNone;  // the one that writes it
};

class Planner {
 public:
  Planner(const hlo::Computation& computation, std::vector<ArrayId> donors,
          const ModuleDataflow& flows, Backend& backend)
      : computation_(computation),
        flows_(flows),
        flow_(flows.at(&computation)),
        backend_(backend),
        donors_(std::move(donors)),
        times_(assign_times()),
        end_(times_.back()),
        lives_(flow_.arrays.size()) {}

  // If the results have allocations of their own, those can hold other arrays until they are due.
  MemoryPlan run(bool owns_results = false) {
    measure_lives();
    start_given_chains();
    for (size_t position = 0; position < computation_.schedule.size(); ++position) {
      const Instruction* instruction = computation_.schedule[position];
      end_exchanges(times_[position]);
      const auto operation = flow_.operations.find(instruction);
      if (operation == flow_.operations.end()) continue;
      add_step(*instruction, times_[position]);
      if (operation->second.ends_after == 0) continue;
      plan_.steps.back().is_start = true;
      open_exchanges_.emplace_back(instruction, end_of(operation->second, position));
    }
    end_exchanges(end_);
    offloads_ = std::ranges::any_of(chains_, &Chain::is_on_host);
    place_results();
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step)
      overwrite_operands(*step);
    copy_into_results(plan_.copied_results);
    if (owns_results) lodge_in_results();
    assign_places();
    return std::move(plan_);
  }

 private:
  Chain& chain_of(ArrayId array) {
    int& chain = lives_[array].chain;
    while (chains_[chain].merged_into != kNone) chain = chains_[chain].merged_into;
    return chains_[chain];
  }

  // An instruction after which exchanges end is followed by a time for that, so that it cannot be
  // their arrays' last user. The last entry is the time for the copies into the results.
  std::vector<int> assign_times() const {
    const std::vector<Instruction*>& schedule = computation_.schedule;
    std::vector<int> times(schedule.size() + 1, 1);
    for (size_t i = 0; i < schedule.size(); ++i) {
      const auto operation = flow_.operations.find(schedule[i]);
      if (operation == flow_.operations.end() || operation->second.ends_after == 0) continue;
      times[i + operation->second.ends_after + 1] = 2;
    }
    std::partial_sum(times.begin(), times.end(), times.begin());
    return times;
  }

  // Of the operation at that position of the schedule.
  int end_of(const Operation& operation, size_t position) const {
    return operation.ends_after > 0 ? times_[position + operation.ends_after] + 1
                                    : times_[position];
  }

  void end_exchanges(int time) {
    for (; !open_exchanges_.empty() && open_exchanges_.front().second <= time;
         open_exchanges_.pop_front()) {
      plan_.steps.push_back({.instruction = open_exchanges_.front().first, .is_end = true});
    }
  }

  void measure_lives() {
    for (size_t position = 0; position < computation_.schedule.size(); ++position) {
      const auto operation = flow_.operations.find(computation_.schedule[position]);
      if (operation == flow_.operations.end()) continue;
      const int last = end_of(operation->second, position);
      for (const auto* arrays : {&operation->second.inputs, &operation->second.outputs}) {
        for (const ArrayId array : *arrays) lives_[array].last = std::max(lives_[array].last, last);
      }
    }
    for (const ArrayId result : flow_.results) lives_[result].last = end_;
  }

  void start_chain(ArrayId array, Place place, int time) {
    if (place.bytes == 0) place.kind = Kind::kNowhere;
    lives_[array].chain = static_cast<int>(chains_.size());
    chains_.push_back({place, array, array, time});
  }

  // Every array starts in a chain of its own, which a step may then replace.
  void start_given_chains() {
    for (ArrayId array = 0; array < std::ssize(flow_.arrays); ++array) {
      const Array& given = flow_.arrays[array];
      if (flow_.is_parameter(array)) {
        start_chain(array, {Kind::kParameter, array, given.bytes}, 0);
      } else if (flow_.is_constant(array)) {
        start_chain(array, {Kind::kConstant, 0, given.bytes, given.definer}, 0);
      } else {
        start_chain(array, {}, 0);
      }
    }
    for (int result = 0; result < std::ssize(donors_); ++result) {
      if (donors_[result] == kNone) continue;
      Place& place = chain_of(donors_[result]).place;
      if (place.bytes > 0) place = {Kind::kResult, result, place.bytes};
    }
  }

  ArrayId add_array(Place place, int time) {
    const auto array = static_cast<ArrayId>(lives_.size());
    lives_.push_back({.last = time});
    start_chain(array, place, time);
    return array;
  }

  ArrayId add_copy(const Instruction& served, ArrayId source, Place place, int time) {
    const ArrayId copy = add_array(place, time);
    plan_.steps.push_back({&served, true, {source}, {copy}});
    return copy;
  }

  Place temporary_like(ArrayId array) { return {Kind::kArena, 0, chain_of(array).place.bytes}; }

  bool may_be_destroyed(ArrayId array, int time) {
    const Kind kind = chain_of(array).place.kind;
    return lives_[array].last == time && (kind == Kind::kArena || kind == Kind::kResult);
  }

  // Copies each tied input that is needed later, or that the step also reads in another role.
  void copy_tied_inputs(Step& step, const std::vector<Tie>& ties, int time) {
    if (ties.empty()) return;
    std::unordered_map<ArrayId, int> roles;
    for (const ArrayId input : step.inputs) ++roles[input];
    for (const Tie tie : ties) {
      ArrayId& input = step.inputs[tie.input];
      if (temporary_like(input).bytes == 0 || (roles[input] == 1 && may_be_destroyed(input, time)))
        continue;
      --roles[input];
      input = add_copy(*step.instruction, input, temporary_like(input), time);
    }
  }

  // Keeps the ties of a conditional that need no copy, and plans the branches with them.
  int64_t plan_branches(Step& step, std::vector<Tie>& ties, int time) {
    const std::vector<int> offsets = branch_input_offsets(*step.instruction);
    std::unordered_set<ArrayId> passed_twice;
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      std::unordered_set<ArrayId> passed;
      for (int input = offsets[i]; input < offsets[i + 1]; ++input) {
        if (!passed.insert(step.inputs[input]).second) passed_twice.insert(step.inputs[input]);
      }
    }
    std::erase_if(ties, [&](Tie tie) {
      return passed_twice.contains(step.inputs[tie.input]) ||
             !may_be_destroyed(step.inputs[tie.input], time);
    });
    int64_t bytes = 0;
    for (const hlo::Computation* branch : step.instruction->called) {
      std::vector<ArrayId> donors(step.outputs.size(), kNone);
      for (const Tie tie : ties) donors[tie.output] = flows_.at(branch).donors[tie.output];
      step.callees.push_back(Planner(*branch, std::move(donors), flows_, backend_).run());
      bytes = std::max(bytes, step.callees.back().arena_bytes);
    }
    return bytes;
  }

  // Keeps a plan for double buffering if it copies less.
  void try_double_buffering(Step& step) {
    const hlo::Computation& body = *step.instruction->called[0];
    std::vector<int> second_buffers = propose_double_buffering(
        *step.instruction, flows_.at(&body), step.callees[0], backend_.smallest_costly_copy());
    if (second_buffers.empty()) return;
    MemoryPlan plan = Planner(body, second_buffers, flows_, backend_).run();
    if (bytes_copied(plan) >= bytes_copied(step.callees[0])) return;
    step.callees.push_back(std::move(plan));
    step.second_buffers = std::move(second_buffers);
  }

  int64_t plan_loop(Step& step) {
    for (const hlo::Computation* callee : step.instruction->called) {
      step.callees.push_back(Planner(*callee, flows_.at(callee).donors, flows_, backend_).run());
    }
    const int64_t plain = std::max(step.callees[0].arena_bytes, step.callees[1].arena_bytes);
    const int64_t share_bytes = kArenaInShare + round_up(plain, program::kAlignment);
    step.shares = count_shares(step, share_bytes, backend_);
    if (step.shares > 0) return step.shares * share_bytes;
    try_double_buffering(step);
    step.arena_offset = program::kAlignment;
    for (size_t i = 0; i < step.second_buffers.size(); ++i) {
      step.spare_offsets.push_back(step.arena_offset);
      if (step.second_buffers[i] != kNone) continue;
      step.arena_offset += round_up(temporary_like(step.inputs[i]).bytes, program::kAlignment);
    }
    // The plain body runs only when the spare places are not in use, and may have them too.
    return std::max(program::kAlignment + plain,
                    step.arena_offset + step.callees.back().arena_bytes);
  }

  void add_step(const Instruction& instruction, int time) {
    const Operation& operation = flow_.operations.at(&instruction);
    Step step = {&instruction, false, operation.inputs, operation.outputs};
    std::vector<Tie> ties = operation.ties;
    int64_t scratch = 0;
    if (instruction.opcode == Opcode::kConditional) {
      scratch = plan_branches(step, ties, time);
    } else {
      copy_tied_inputs(step, ties, time);
    }
    if (instruction.opcode == Opcode::kWhile) scratch = plan_loop(step);
    if (instruction.opcode == Opcode::kFusion) scratch = backend_.scratch_bytes(instruction);
    step.scratch = add_array({Kind::kArena, 0, scratch}, time);

    for (const Tie tie : ties) {
      const ArrayId output = step.outputs[tie.output];
      chain_of(step.inputs[tie.input]).tail = output;
      lives_[output].chain = lives_[step.inputs[tie.input]].chain;
      lives_[output].step = static_cast<int>(plan_.steps.size());
    }
    for (const ArrayId output : step.outputs) {
      if (flow_.arrays[output].definer != &instruction || lives_[output].step != kNone) continue;
      lives_[output].step = static_cast<int>(plan_.steps.size());
      start_chain(output, {Kind::kArena, 0, flow_.arrays[output].bytes}, time);
    }
    follow_offloads(step, ties, time);
    plan_.steps.push_back(std::move(step));
  }

  // What is moved to the host stays there, and so does an array that is updated with it: that is
  // how a loop stacks up what it offloads.
  void follow_offloads(const Step& step, const std::vector<Tie>& ties, int time) {
    if (passes::is_move_to_host(*step.instruction)) chain_of(step.outputs[0]).is_on_host = true;
    // A loop's condition has results of its own.
    const size_t givers = step.instruction->opcode == Opcode::kWhile ? 1 : step.callees.size();
    for (const MemoryPlan& callee : std::span(step.callees).first(givers)) {
      for (const int result : callee.host_results) chain_of(step.outputs[result]).is_on_host = true;
    }
    if (step.instruction->opcode != Opcode::kFusion || ties.size() != 1) return;
    Chain& updated = chain_of(step.outputs[ties[0].output]);
    for (const ArrayId input : step.inputs) {
      Chain& update = chain_of(input);
      if (&update == &updated || !update.is_on_host) continue;
      updated.is_on_host = true;
      // It crosses the bus once if the kernel reads it on the device.
      const bool is_just_moved = update.head == input && input < std::ssize(flow_.arrays) &&
                                 passes::is_move_to_host(*flow_.arrays[input].definer);
      if (is_just_moved && lives_[input].last == time) update.is_on_host = false;
    }
  }

  const std::vector<fusion::Alias>& overwrites_of(const Step& step) {
    const auto [entry, is_new] = overwrites_.try_emplace(step.instruction);
    if (is_new && step.instruction->opcode == Opcode::kFusion) {
      entry->second = backend_.possible_overwrites(*step.instruction);
    }
    return entry->second;
  }

  // Whether the step that writes `output` may put it where its input `old` is.
  bool may_overwrite(ArrayId output, ArrayId old) {
    if (lives_[output].step == kNone) return false;
    const Step& step = plan_.steps[lives_[output].step];
    if (step.instruction->opcode != Opcode::kFusion) return false;
    const std::vector<fusion::Alias>& allowed = overwrites_of(step);
    return std::count(step.inputs.begin(), step.inputs.end(), old) ==
           std::count_if(allowed.begin(), allowed.end(), [&](fusion::Alias alias) {
             return step.outputs[alias.output] == output && step.inputs[alias.operand] == old;
           });
  }

  bool place_result(int result) {
    Chain& chain = chain_of(flow_.results[result]);
    if (chain.place.kind == Kind::kNowhere) return true;
    if (chain.place.kind != Kind::kArena) {
      return chain.place.kind == Kind::kResult && chain.place.position == result;
    }
    if (donors_[result] != kNone) {
      const ArrayId old = chain_of(donors_[result]).tail;
      const int last = lives_[old].last;
      const bool is_written_then =
          lives_[old].step == lives_[chain.head].step && lives_[old].step != kNone;
      if (last > chain.first ||
          (last == chain.first && (is_written_then || !may_overwrite(chain.head, old)))) {
        return false;
      }
      chain.taken_until = last;
    }
    chain.place = {Kind::kResult, result, chain.place.bytes};
    return true;
  }

  void place_results() {
    for (int result = 0; result < std::ssize(flow_.results); ++result) {
      if (chain_of(flow_.results[result]).is_on_host) plan_.host_results.push_back(result);
      if (!place_result(result)) plan_.copied_results.push_back(result);
    }
  }

  void overwrite_operands(const Step& step) {
    if (step.is_copy || step.instruction->opcode != Opcode::kFusion) return;
    for (const ArrayId output : step.outputs) {
      Chain& later = chain_of(output);
      for (size_t i = 0; i < step.inputs.size() && later.head == output; ++i) {
        const ArrayId input = step.inputs[i];
        Chain& earlier = chain_of(input);
        if (earlier.place.kind != Kind::kArena || earlier.place.bytes != later.place.bytes ||
            earlier.is_on_host != later.is_on_host || earlier.tail != input ||
            lives_[input].last != later.first || earlier.first <= later.taken_until ||
            !may_overwrite(output, input)) {
          continue;
        }
        earlier.merged_into = lives_[output].chain;
        later.head = earlier.head;
        later.first = earlier.first;
      }
    }
  }

  // The copies must act as if all at once: one result's memory can hold the source of another.
  void copy_into_results(const std::vector<int>& misplaced) {
    std::vector<ArrayId> sources = flow_.results;
    std::vector<std::vector<int>> readers(sources.size());
    const auto holder_of = [&](int result) {
      const Place& place = chain_of(sources[result]).place;
      return place.kind == Kind::kResult ? static_cast<int>(place.position) : kNone;
    };
    std::vector<bool> is_pending(sources.size(), false);
    std::vector<int> readers_left(sources.size(), 0);
    for (const int result : misplaced) {
      is_pending[result] = true;
      if (holder_of(result) == kNone) continue;
      readers[holder_of(result)].push_back(result);
      ++readers_left[holder_of(result)];
    }
    // Each copy may free the memory that the next one needs.
    const auto copy_from = [&](int result) {
      while (result != kNone && is_pending[result] && readers_left[result] == 0) {
        const Instruction& definer = *flow_.arrays[flow_.results[result]].definer;
        add_copy(definer, sources[result],
                 {Kind::kResult, result, temporary_like(sources[result]).bytes}, end_);
        is_pending[result] = false;
        result = holder_of(result);
        if (result != kNone) --readers_left[result];
      }
    };
    for (const int result : misplaced) copy_from(result);
    // Only cycles are left, in which each result has one reader.
    for (const int result : misplaced) {
      if (!is_pending[result]) continue;
      const int reader = *std::find_if(readers[result].begin(), readers[result].end(),
                                       [&](int each) -> bool { return is_pending[each]; });
      ArrayId& source = sources[reader];
      source = add_copy(*flow_.arrays[source].definer, source, temporary_like(source), end_);
      readers_left[result] = 0;
      copy_from(result);
    }
  }

  // The largest go first, each to the smallest result that is free for long enough.
  void lodge_in_results() {
    constexpr int kMaxTries = 64;
    std::vector<int> free_until(donors_.size(), end_);
    std::vector<Chain*> lodgers;
    for (Chain& chain : chains_) {
      if (chain.merged_into != kNone) continue;
      if (chain.place.kind == Kind::kArena && !chain.is_on_host && margin_of(chain) == 0)
        lodgers.push_back(&chain);
      if (chain.place.kind != Kind::kResult) continue;
      int& until = free_until[chain.place.position];
      until = std::min(until, chain.first);
    }
    std::multimap<int64_t, int> results_by_size;
    for (int result = 0; result < std::ssize(donors_); ++result) {
      const Chain& chain = chain_of(flow_.results[result]);
      if (donors_[result] == kNone && !chain.is_on_host)
        results_by_size.emplace(chain.place.bytes, result);
    }
    std::ranges::stable_sort(lodgers, std::greater(),
                             [](Chain* each) { return each->place.bytes; });
    std::vector<std::map<int, int>> first_by_last(donors_.size());  // the times of the stays
    for (Chain* chain : lodgers) {
      const int last = lives_[chain->tail].last;
      auto room = results_by_size.lower_bound(chain->place.bytes);
      for (int tries = 0; room != results_by_size.end() && tries < kMaxTries; ++room, ++tries) {
        const int result = room->second;
        std::map<int, int>& stays = first_by_last[result];
        const auto next = stays.lower_bound(chain->first);
        if (last >= free_until[result] || (next != stays.end() && next->second <= last)) continue;
        stays.emplace(last, chain->first);
        chain->place = {Kind::kResult, result, chain->place.bytes};
        break;
      }
    }
  }

  // A program that offloads asks for memory before speed.
  int margin_of(const Chain& chain) const {
    constexpr int kSteps = 8;
    const bool is_small =
        chain.place.bytes > 0 && chain.place.bytes <= backend_.largest_spaced_array();
    return is_small && !offloads_ ? kSteps : 0;
  }

  void assign_places() {
    std::vector<Chain*> packed;
    std::vector<Block> blocks;
    for (Chain& chain : chains_) {
      if (chain.place.kind != Kind::kArena || chain.merged_into != kNone) continue;
      if (chain.is_on_host) {
        chain.place = {Kind::kHost, &chain - chains_.data(), chain.place.bytes};
        continue;
      }
      packed.push_back(&chain);
      blocks.push_back({chain.place.bytes, std::max(chain.first - margin_of(chain), 0),
                        std::min(lives_[chain.tail].last + margin_of(chain), end_)});
    }
    const Packing packing = pack(std::move(blocks));
    for (size_t i = 0; i < packed.size(); ++i) packed[i]->place.position = packing.offsets[i];
    plan_.arena_bytes = packing.bytes;
    for (ArrayId array = 0; array < std::ssize(lives_); ++array)
      plan_.places.push_back(chain_of(array).place);
  }

  const hlo::Computation& computation_;
  const ModuleDataflow& flows_;
  const Dataflow& flow_;
  Backend& backend_;
  std::vector<ArrayId> donors_;
  std::vector<int> times_;  // of the instructions, from one; parameters exist at zero
  int end_;
  std::vector<Life> lives_;
  std::vector<Chain> chains_;
  bool offloads_ = false;
  std::unordered_map<const Instruction*, std::vector<fusion::Alias>> overwrites_;
  std::deque<std::pair<const Instruction*, int>> open_exchanges_;  // with the times of their ends
  MemoryPlan plan_;
};

}  // namespace

std::optional<int64_t> known_trip_count(const Instruction& loop) {
  const std::optional<hlo::Counter> counter = hlo::find_counter(loop);
  if (!counter || loop.called[1]->has_side_effect()) return std::nullopt;
  return counter->trip_count;
}

MemoryPlan plan_memory(const hlo::Module& module, const ModuleDataflow& flows, Backend& backend) {
  return Planner(*module.entry(), flows.at(module.entry()).donors, flows, backend).run(true);
}

}  // namespace jaxe::compiler
