// Replays the schedule against a rough clock, with one link that carries an exchange at a time.
// While the link has room, what leads to the next exchange goes first. What waits for an exchange
// is passed over until that should have arrived. Both stop where the work that has gone ahead would
// hold too much memory.
#include "compiler/buffers/overlap.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <deque>
#include <set>

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// Times are in bytes that a kernel could move meanwhile. The link's are on the slow side, because
// an exchange that ends too early stops the kernels, and one that ends too late only holds memory.
constexpr double kLaunchTime = 2 << 20;
constexpr double kLinkLatency = 16 << 20;
constexpr double kLinkTimePerByte = 32;
constexpr double kFlopsPerByte = 64;

// One is under way, and one waits behind it.
constexpr size_t kEnoughExchanges = 2;

// Work that goes ahead may hold this part of the computation's peak, and always this many bytes.
constexpr int64_t kPartsOfPeak = 8;
constexpr int64_t kLeastAllowance = int64_t{64} << 20;

// A ragged one reads its sizes on the host first.
bool can_overlap(const Instruction& instruction) {
  return has_flag(instruction.opcode, hlo::kCollective) &&
         instruction.opcode != Opcode::kRaggedAllToAll;
}

// Is exact for a matmul with no batch.
double flops_in(const hlo::Computation& computation) {
  double flops = 0;
  for (const Instruction* each : computation.post_order()) {
    for (const hlo::Computation* callee : each->called) flops += flops_in(*callee);
    if (each->opcode != Opcode::kDot && each->opcode != Opcode::kConvolution) continue;
    const auto size = [](const Instruction* array) {
      return static_cast<double>(array->shape.element_count());
    };
    flops += 2 * std::sqrt(size(each) * size(each->operand(0)) * size(each->operand(1)));
  }
  return flops;
}

struct Node {
  Instruction* instruction = nullptr;
  Operation* operation = nullptr;  // null if it only names arrays
  std::vector<int> successors;
  int predecessors_left = 0;
  int depth = 0;      // the most operations on a path that leads to it
  int due = INT_MAX;  // the least depth of an exchange that it is or leads to
  bool is_done = false;
};

struct OpenExchange {
  int node = 0;
  size_t followers_start = 0;  // in the new order
  double arrival = 0;
};

// Nodes are numbered by their places in the old order.
class Overlapper {
 public:
  Overlapper(const hlo::Computation& computation, Dataflow& flow)
      : flow_(flow),
        node_of_(computation.id_bound()),
        readers_(flow.arrays.size()),
        is_given_memory_(flow.arrays.size(), false),
        charges_(flow.arrays.size(), 0) {
    add_nodes(computation);
    find_due_times();
    keep_writers_after_readers();
    for (const std::vector<int>& readers : readers_) reads_left_.push_back(std::ssize(readers));
    for (const ArrayId result : flow.results) ++reads_left_[result];
    allowance_ = std::max(kLeastAllowance, peak_bytes() / kPartsOfPeak);
  }

  std::vector<Instruction*> run() {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (nodes_[node].predecessors_left == 0) make_ready(node);
    }
    while (first_undone_ < std::ssize(nodes_)) {
      const bool has_arrived = !open_.empty() && open_.front().arrival <= now_;
      const int next = has_arrived && names_.empty() ? kNone : choose();
      next == kNone ? end_oldest_exchange() : place(next);
    }
    return std::move(order_);
  }

 private:
  void add_nodes(const hlo::Computation& computation) {
    int last_effect = kNone;
    for (Instruction* instruction : computation.schedule) {
      const int node = node_of_[instruction->id()] = static_cast<int>(nodes_.size());
      nodes_.push_back({instruction});
      for (const Instruction* each : instruction->operands()) add_edge(node_of_[each->id()], node);
      for (const Instruction* each : instruction->control_predecessors)
        add_edge(node_of_[each->id()], node);
      if (instruction->has_side_effect()) {
        if (last_effect != kNone) add_edge(last_effect, node);
        last_effect = node;
      }
      const auto operation = flow_.operations.find(instruction);
      if (operation == flow_.operations.end()) continue;
      nodes_[node].operation = &operation->second;
      for (const ArrayId input : operation->second.inputs) readers_[input].push_back(node);
    }
  }

  void add_edge(int earlier, int later) {
    nodes_[earlier].successors.push_back(later);
    ++nodes_[later].predecessors_left;
  }

  void find_due_times() {
    for (const Node& node : nodes_) {
      for (const int later : node.successors)
        nodes_[later].depth = std::max(nodes_[later].depth, node.depth + (node.operation ? 1 : 0));
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (can_overlap(*node->instruction)) node->due = node->depth;
      for (const int later : node->successors) node->due = std::min(node->due, nodes_[later].due);
    }
  }

  int definer_of(ArrayId array) const { return node_of_[flow_.arrays[array].definer->id()]; }

  // Or the updates that the old order could make in place would need copies.
  void keep_writers_after_readers() {
    const auto overwrite = [&](ArrayId old, ArrayId fresh) {
      const int writer = definer_of(fresh);
      if (!nodes_[writer].operation || readers_[old].empty() || readers_[old].back() > writer)
        return;
      for (const int reader : readers_[old]) {
        if (reader != writer) add_edge(reader, writer);
      }
    };
    for (ArrayId array = 0; array < std::ssize(flow_.arrays); ++array) {
      if (flow_.arrays[array].updates != kNone) overwrite(flow_.arrays[array].updates, array);
    }
    for (size_t i = 0; i < flow_.results.size(); ++i) {
      if (flow_.donors[i] == kNone) continue;
      is_given_memory_[flow_.results[i]] = true;
      for (ArrayId array = flow_.results[i]; array != kNone; array = flow_.arrays[array].updates)
        overwrite(flow_.donors[i], array);
    }
  }

  int64_t peak_bytes() const {
    std::vector<int64_t> changes(nodes_.size() + 1, 0);
    for (ArrayId array = 0; array < std::ssize(flow_.arrays); ++array) {
      if (is_given_memory_[array] && !flow_.is_parameter(array)) continue;
      const bool stays =
          flow_.is_parameter(array) || reads_left_[array] > std::ssize(readers_[array]);
      const int first = flow_.is_parameter(array) ? 0 : definer_of(array);
      const int last = readers_[array].empty() ? first : readers_[array].back();
      changes[first] += flow_.arrays[array].bytes;
      changes[stays ? nodes_.size() : last + 1] -= flow_.arrays[array].bytes;
    }
    int64_t bytes = 0;
    int64_t peak = 0;
    for (const int64_t change : changes) peak = std::max(peak, bytes += change);
    return peak;
  }

  double bytes_of(const std::vector<ArrayId>& arrays) const {
    int64_t bytes = 0;
    for (const ArrayId array : arrays) bytes += flow_.arrays[array].bytes;
    return static_cast<double>(bytes);
  }

  double time_of(const Node& node) const {
    double time =
        kLaunchTime + bytes_of(node.operation->inputs) + bytes_of(node.operation->outputs);
    for (const hlo::Computation* callee : node.instruction->called)
      time += flops_in(*callee) / kFlopsPerByte;
    return time;
  }

  bool is_new_memory(ArrayId output, int node) const {
    return definer_of(output) == node && flow_.arrays[output].updates == kNone &&
           !is_given_memory_[output];
  }

  bool fits(int node) const {
    int64_t bytes = charged_;
    for (const ArrayId output : nodes_[node].operation->outputs) {
      if (is_new_memory(output, node)) bytes += flow_.arrays[output].bytes;
    }
    return node == first_undone_ || bytes <= allowance_;
  }

  // None if an exchange must end first.
  int choose() const {
    if (!names_.empty()) return *names_.begin();
    if (open_.size() < kEnoughExchanges && !by_due_.empty() && fits(by_due_.begin()->second))
      return by_due_.begin()->second;
    return !operations_.empty() && fits(*operations_.begin()) ? *operations_.begin() : kNone;
  }

  void make_ready(int node) {
    (nodes_[node].operation ? operations_ : names_).insert(node);
    if (nodes_[node].operation && nodes_[node].due != INT_MAX)
      by_due_.emplace(nodes_[node].due, node);
  }

  void place(int index) {
    const Node& node = nodes_[index];
    order_.push_back(node.instruction);
    (node.operation ? operations_ : names_).erase(index);
    if (!node.operation) return finish(index);
    for (const ArrayId output : node.operation->outputs) {
      const Array& array = flow_.arrays[output];
      if (is_new_memory(output, index)) {
        charged_ += charges_[output] = array.bytes;
      } else if (definer_of(output) == index && array.updates != kNone) {
        std::swap(charges_[output], charges_[array.updates]);
      }
    }
    by_due_.erase({node.due, index});
    if (!can_overlap(*node.instruction)) {
      now_ += time_of(node);
      return finish(index);
    }
    const double start = open_.empty() ? now_ : std::max(now_, open_.back().arrival);
    open_.push_back({index, order_.size(),
                     start + kLinkLatency + kLinkTimePerByte * bytes_of(node.operation->outputs)});
  }

  void end_oldest_exchange() {
    const OpenExchange exchange = open_.front();
    open_.pop_front();
    now_ = std::max(now_, exchange.arrival);
    nodes_[exchange.node].operation->ends_after =
        static_cast<int>(order_.size() - exchange.followers_start);
    finish(exchange.node);
  }

  void discharge(ArrayId array) { charged_ -= std::exchange(charges_[array], 0); }

  void finish(int index) {
    Node& node = nodes_[index];
    node.is_done = true;
    for (const int later : node.successors) {
      if (--nodes_[later].predecessors_left == 0) make_ready(later);
    }
    if (node.operation) {
      for (const ArrayId input : node.operation->inputs) {
        if (--reads_left_[input] == 0) discharge(input);
      }
    }
    // The old order has these arrays in memory too by now.
    for (; first_undone_ < std::ssize(nodes_) && nodes_[first_undone_].is_done; ++first_undone_) {
      if (const Operation* operation = nodes_[first_undone_].operation) {
        for (const ArrayId output : operation->outputs) discharge(output);
      }
    }
  }

  Dataflow& flow_;
  std::vector<Node> nodes_;
  std::vector<int> node_of_;  // by instruction id
  // These four are by array.
  std::vector<std::vector<int>> readers_;
  std::vector<int64_t> reads_left_;
  std::vector<bool> is_given_memory_;
  std::vector<int64_t> charges_;  // its bytes, while it exists ahead of its time
  int64_t charged_ = 0;
  int64_t allowance_ = 0;
  // The nodes whose predecessors are done.
  std::set<int> names_;
  std::set<int> operations_;
  std::set<std::pair<int, int>> by_due_;  // those of the operations that lead to an exchange
  std::deque<OpenExchange> open_;
  std::vector<Instruction*> order_;
  int first_undone_ = 0;
  double now_ = 0;
};

}  // namespace

void overlap_exchanges(hlo::Module& module, ModuleDataflow& flows) {
  for (hlo::Computation* computation : module.control_flow_computations()) {
    const auto is_exchange = [](const Instruction* each) { return can_overlap(*each); };
    if (std::ranges::none_of(computation->schedule, is_exchange)) continue;
    computation->schedule = Overlapper(*computation, flows.at(computation)).run();
  }
}

}  // namespace jaxe::compiler
