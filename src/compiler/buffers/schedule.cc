// A list scheduler. It follows a depth-first order, runs at once whatever needs no new memory, and
// holds an op back until the readers of the memory that it would overwrite have run.
#include "compiler/buffers/schedule.h"

#include <algorithm>
#include <set>

#include "compiler/passes/offload.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;

// Bounds the search for a cycle of wishes, and with it the scheduler's time.
constexpr int kLongestSearch = 2000;

struct Node {
  Instruction* instruction = nullptr;
  std::vector<int> predecessors;
  std::vector<int> successors;
  std::vector<ArrayId> inputs;  // each once
  std::vector<int> own_wishes;
  std::vector<int> awaiting_wishes;
  int rank = kNone;  // in the depth-first order
  int predecessors_left = 0;
  int wishes_left = 0;
  int64_t growth = 0;  // of temporary memory, if it ran now
  bool is_done = false;
};

// That `writer` run after the other readers of `array`. If not, the array's bytes are copied.
struct Wish {
  int writer = 0;
  ArrayId array = 0;
  std::vector<int> readers;
  size_t readers_left = 0;
};

class Scheduler {
 public:
  Scheduler(const hlo::Computation& computation, const Dataflow& flow)
      : flow_(flow),
        node_of_(computation.id_bound()),
        readers_(flow.arrays.size()),
        is_result_(flow.arrays.size(), false) {
    for (const ArrayId result : flow.results) is_result_[result] = true;
    add_nodes(computation);
    rank_depth_first();
    for (ArrayId array = 0; array < std::ssize(readers_); ++array) {
      readers_left_.push_back(readers_[array].size());
      if (readers_left_.back() == 1) credit_last_reader(array);
    }
    add_wishes();
  }

  std::vector<Instruction*> run() {
    for (int node = static_cast<int>(nodes_.size()) - 1; node >= 0; --node) reconsider(node);
    std::vector<Instruction*> order;
    while (order.size() < nodes_.size()) {
      if (ready_.empty()) {
        settle(wish_to_give_up());
        continue;
      }
      while (!free_.empty() && nodes_[free_.back()].is_done) free_.pop_back();
      const int next = free_.empty() ? by_rank_[*ready_.begin()] : free_.back();
      order.push_back(nodes_[next].instruction);
      finish(next);
    }
    return order;
  }

 private:
  bool is_temporary(ArrayId array) const {
    return !is_result_[array] && !flow_.is_parameter(array) && !flow_.is_constant(array) &&
           !passes::is_move_to_host(*flow_.arrays[array].definer);
  }

  void add_nodes(const hlo::Computation& computation) {
    const Instruction* last_effect = nullptr;
    for (Instruction* instruction : computation.post_order()) {
      const int node = node_of_[instruction->id()] = static_cast<int>(nodes_.size());
      nodes_.push_back({instruction});
      for (const Instruction* each : instruction->operands()) add_edge(*each, node);
      for (const Instruction* each : instruction->control_predecessors) add_edge(*each, node);
      if (instruction->has_side_effect()) {
        if (last_effect != nullptr) add_edge(*last_effect, node);
        last_effect = instruction;
      }
      const auto operation = flow_.operations.find(instruction);
      if (operation != flow_.operations.end()) add_arrays(operation->second, node);
    }
  }

  void add_edge(const Instruction& earlier, int node) {
    nodes_[node_of_[earlier.id()]].successors.push_back(node);
    nodes_[node].predecessors.push_back(node_of_[earlier.id()]);
    ++nodes_[node].predecessors_left;
  }

  void add_arrays(const Operation& operation, int node) {
    for (const ArrayId input : operation.inputs) {
      if (!readers_[input].empty() && readers_[input].back() == node) continue;
      readers_[input].push_back(node);
      nodes_[node].inputs.push_back(input);
    }
    for (const ArrayId output : operation.outputs) {
      const Array& array = flow_.arrays[output];
      if (array.definer == nodes_[node].instruction && is_temporary(output))
        nodes_[node].growth += array.bytes;
    }
  }

  // The deepest operand goes first, so that the others do not wait in memory while it is computed.
  void rank_depth_first() {
    std::vector<int> depths(nodes_.size(), 0);
    const auto is_deeper = [&](int a, int b) { return depths[a] > depths[b]; };
    std::vector<int> sinks;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      std::vector<int>& predecessors = nodes_[node].predecessors;
      std::stable_sort(predecessors.begin(), predecessors.end(), is_deeper);
      if (!predecessors.empty()) depths[node] = depths[predecessors.front()] + 1;
      if (nodes_[node].successors.empty()) sinks.push_back(node);
    }
    std::vector<size_t> visited(nodes_.size(), 0);
    for (std::vector<int> stack(sinks.rbegin(), sinks.rend()); !stack.empty();) {
      Node& node = nodes_[stack.back()];
      if (visited[stack.back()] < node.predecessors.size()) {
        const int earlier = node.predecessors[visited[stack.back()]++];
        if (nodes_[earlier].rank == kNone) stack.push_back(earlier);
        continue;
      }
      node.rank = static_cast<int>(by_rank_.size());
      by_rank_.push_back(stack.back());
      stack.pop_back();
    }
  }

  void add_wishes() {
    std::vector<bool> is_writable(flow_.arrays.size());
    for (ArrayId array = 0; array < std::ssize(is_writable); ++array)
      is_writable[array] = is_temporary(array);
    for (const ArrayId donor : flow_.donors) {
      if (donor != kNone && !is_result_[donor]) is_writable[donor] = true;
    }
    // Only one update of an array can be made in place: the last.
    std::vector<bool> is_taken(flow_.arrays.size(), false);
    for (auto node = by_rank_.rbegin(); node != by_rank_.rend(); ++node) {
      const auto operation = flow_.operations.find(nodes_[*node].instruction);
      if (operation == flow_.operations.end()) continue;
      for (const Tie tie : operation->second.ties) {
        const ArrayId array = operation->second.inputs[tie.input];
        if (is_writable[array] && !is_taken[array]) add_wish(*node, array);
        is_taken[array] = true;
      }
    }
    for (size_t i = 0; i < flow_.results.size(); ++i) {
      const ArrayId donor = flow_.donors[i];
      if (donor == kNone || !is_writable[donor]) continue;
      ArrayId first = flow_.results[i];
      while (flow_.arrays[first].updates != kNone && is_writable[flow_.arrays[first].updates]) {
        first = flow_.arrays[first].updates;
      }
      if (!flow_.is_parameter(first) && !flow_.is_constant(first)) {
        add_wish(node_of_[flow_.arrays[first].definer->id()], donor);
      }
    }
  }

  void add_wish(int writer, ArrayId array) {
    Wish wish = {writer, array, readers_[array]};
    std::erase(wish.readers, writer);
    wish.readers_left = wish.readers.size();
    if (wish.readers.empty() || flow_.arrays[array].bytes == 0) return;
    const auto index = static_cast<int>(wishes_.size());
    for (const int reader : wish.readers) nodes_[reader].awaiting_wishes.push_back(index);
    nodes_[writer].own_wishes.push_back(index);
    ++nodes_[writer].wishes_left;
    wishes_.push_back(std::move(wish));
  }

  // Drops the nodes that are done from the end of a list that has some that are not.
  int one_not_done(std::vector<int>& nodes) const {
    while (nodes_[nodes.back()].is_done) nodes.pop_back();
    return nodes.back();
  }

  // Returns that reader.
  int credit_last_reader(ArrayId array) {
    const int reader = *std::find_if(readers_[array].begin(), readers_[array].end(),
                                     [&](int node) { return !nodes_[node].is_done; });
    if (is_temporary(array)) nodes_[reader].growth -= flow_.arrays[array].bytes;
    return reader;
  }

  void reconsider(int index) {
    const Node& node = nodes_[index];
    if (node.predecessors_left > 0) return;
    if (node.wishes_left > 0) {
      held_back_.insert(node.rank);
      return;
    }
    held_back_.erase(node.rank);
    ready_.insert(node.rank);
    if (node.growth <= 0) free_.push_back(index);
  }

  void settle(int index) {
    Wish& wish = wishes_[index];
    wish.readers_left = 0;
    --nodes_[wish.writer].wishes_left;
    reconsider(wish.writer);
  }

  void finish(int index) {
    Node& node = nodes_[index];
    node.is_done = true;
    ready_.erase(node.rank);
    for (const ArrayId input : node.inputs) {
      if (--readers_left_[input] == 1) reconsider(credit_last_reader(input));
    }
    for (const int wish : node.awaiting_wishes) {
      if (wishes_[wish].readers_left > 0 && --wishes_[wish].readers_left == 0) settle(wish);
    }
    for (auto later = node.successors.rbegin(); later != node.successors.rend(); ++later) {
      if (--nodes_[*later].predecessors_left == 0) reconsider(*later);
    }
  }

  // Nothing can run, so some wishes wait for each other. Returns the cheapest on such a cycle.
  int wish_to_give_up() {
    std::vector<int> path;
    std::unordered_map<int, int64_t> position_on_path;
    int index = by_rank_[*held_back_.begin()];
    for (int steps = 0; steps < kLongestSearch; ++steps) {
      Node& node = nodes_[index];
      if (node.predecessors_left > 0) {
        index = one_not_done(node.predecessors);
        continue;
      }
      const auto [seen, is_new] = position_on_path.emplace(index, std::ssize(path));
      if (!is_new) {
        path.erase(path.begin(), path.begin() + seen->second);
        break;
      }
      while (wishes_[node.own_wishes.back()].readers_left == 0) node.own_wishes.pop_back();
      path.push_back(node.own_wishes.back());
      index = one_not_done(wishes_[path.back()].readers);
    }
    return *std::min_element(path.begin(), path.end(), [&](int a, int b) {
      return flow_.arrays[wishes_[a].array].bytes < flow_.arrays[wishes_[b].array].bytes;
    });
  }

  const Dataflow& flow_;
  std::vector<Node> nodes_;
  std::vector<int> node_of_;  // by instruction id
  std::vector<int> by_rank_;
  std::vector<std::vector<int>> readers_;  // by array
  std::vector<size_t> readers_left_;
  std::vector<bool> is_result_;
  std::vector<Wish> wishes_;
  // Of ranks: the nodes whose predecessors are done, without and with open wishes.
  std::set<int> ready_;
  std::set<int> held_back_;
  std::vector<int> free_;  // ready nodes that need no new memory, the most recent last
};

}  // namespace

void schedule(hlo::Module& module, const ModuleDataflow& flows) {
  for (hlo::Computation* computation : module.control_flow_computations()) {
    computation->schedule = computation->schedule.empty()
                                ? Scheduler(*computation, flows.at(computation)).run()
                                : computation->post_order(computation->schedule);
  }
}

}  // namespace jaxe::compiler
