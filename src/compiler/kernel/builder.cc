#include "compiler/kernel/builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"
#include "base/shape.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/cost.h"
#include "compiler/kernel/fp64.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/verifier.h"

namespace jaxe::kernel {
namespace {

constexpr double kLoopOverheadCycles = 0.5;
constexpr int64_t kMaxUnrolledNodes = 96;
constexpr int64_t kMaxUnrollFactor = 4;

Node call_node(Op op, const std::string& callee, Type type, const std::vector<Value>& arguments,
               Scope collective, bool undeclared) {
  Node node{.op = op,
            .type = type,
            .callee = callee,
            .collective = collective,
            .is_declared_here = undeclared};
  for (const Value argument : arguments) node.operands.push_back(argument.id());
  return node;
}

Node barrier_node(Op op, Fence fence) {
  return {.op = op, .immediate = static_cast<int64_t>(fence), .collective = Scope::kWorkGroup};
}

uint64_t hash_of(const Node& node) {
  uint64_t hash = hash_combine(static_cast<uint64_t>(node.op), node.immediate);
  hash = hash_combine(hash, static_cast<uint64_t>(node.type.scalar) * 64 + node.type.lanes);
  for (const int operand : node.operands) hash = hash_combine(hash, operand);
  for (const int pick : node.picks) hash = hash_combine(hash, pick);
  return hash;
}

}  // namespace

const Node& Value::node() const { return builder_->function().nodes[id_]; }

std::optional<int64_t> Value::constant_bits() const {
  if (node().op != Op::kConstant) return std::nullopt;
  return node().immediate;
}

Variable::Variable(Value initial, int lanes) {
  initial = splat(initial, lanes);
  declaration_ = initial.builder().ordered({Op::kVariable, initial.type(), {initial.id()}});
}

Value Variable::get() const {
  return declaration_.builder().ordered({Op::kGet, declaration_.type(), {declaration_.id()}});
}

void Variable::set(Value value) const {
  value = splat(value, declaration_.lanes());
  value.builder().ordered({Op::kSet, value.type(), {declaration_.id(), value.id()}});
}

Builder::Builder(const Target& target)
    : open_(1),
      is_gpu_(jaxe::is_gpu(target)),
      has_fp64_(target.has_fp64),
      max_work_items_(target.max_work_items) {
  if (is_gpu_) set_group_size(kUsualGroupSize);
}

double Builder::cycles_of(const Node& node) const {
  const bool is_emulated = !has_fp64_ && is_fp64_arithmetic(function_, node);
  return estimated_cycles(node) * (is_emulated ? kFp64EmulationCost : 1);
}

Value Builder::append(Node node, size_t depth) {
  if (only_prefetches_ && (node.op == Op::kRead || node.op == Op::kStore)) {
    if (function_.buffers[node.immediate].space == Space::kGlobal && node.type.lanes > 1 &&
        depth + 1 == open_.size()) {
      append({Op::kPrefetch, {}, {node.operands[0]}, node.immediate}, depth);
    }
    if (node.op == Op::kStore) return {};
  }
  const int id = static_cast<int>(function_.nodes.size());
  Block& block = open_[depth];
  block.nodes.push_back(id);
  block.cycles += cycles_of(node);
  places_.push_back({depth, block.serial});
  function_.nodes.push_back(std::move(node));
  return {this, id};
}

Value Builder::pure(Node node) {
  const uint64_t hash = hash_of(node);
  const auto [first, last] = numbered_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    const Value known(this, entry->second);
    if (in_scope(known) && known.node() == node) return known;
  }
  size_t depth = node.op == Op::kConstant ? 0 : open_.back().hoist_limit;
  for (const int operand : node.operands) depth = std::max(depth, places_[operand].depth);
  const Value value = append(std::move(node), depth);
  numbered_.emplace(hash, value.id());
  return value;
}

Value Builder::ordered(Node node) { return append(std::move(node), open_.size() - 1); }

Value Builder::constant_from_bits(DType scalar, uint64_t bits) {
  // One number has one encoding: signed integers are extended, and the rest cut.
  const int spare = 64 - bit_width(scalar);
  bits <<= spare;
  const int64_t immediate =
      is_signed(scalar) ? static_cast<int64_t>(bits) >> spare : static_cast<int64_t>(bits >> spare);
  return pure({Op::kConstant, {scalar}, {}, immediate});
}

Value Builder::real(DType scalar, double value) {
  if (scalar == DType::kF64) return constant_from_bits(scalar, std::bit_cast<uint64_t>(value));
  return constant_from_bits(scalar, std::bit_cast<uint32_t>(static_cast<float>(value)));
}

Buffer Builder::parameter(DType scalar, int64_t count) {
  const Buffer buffer{static_cast<int>(function_.buffers.size()), scalar, count, Space::kGlobal};
  function_.buffers.push_back(buffer);
  return buffer;
}

Buffer Builder::allocate(DType scalar, int64_t count, Space space) {
  const Buffer buffer{static_cast<int>(function_.buffers.size()), scalar, count, space,
                      local_bytes_};
  if (space == Space::kLocal) {
    local_bytes_ += round_up(count * byte_width(scalar), 16);
    function_.attributes.local_bytes = std::max(function_.attributes.local_bytes, local_bytes_);
  }
  function_.buffers.push_back(buffer);
  ordered({Op::kAllocate, {scalar}, {}, buffer.id});
  return buffer;
}

// So that the whole function has one variable for the value.
Value Builder::outermost(Node node) {
  const size_t hoist_limit = std::exchange(open_.back().hoist_limit, 0);
  const Value value = pure(std::move(node));
  open_.back().hoist_limit = hoist_limit;
  return value;
}

Index Builder::lane(int count) {
  if (count == 1) return 0;
  Node ids{Op::kVector, {DType::kS32, count}};
  for (int i = 0; i < count; ++i) ids.operands.push_back(integer(DType::kS32, i).id());
  return index_of(outermost(std::move(ids)), below(count));
}

Value Builder::id(const char* query, Scope agreeing, bool has_dimension) {
  Node node{Op::kId, {DType::kS32}, {}, static_cast<int64_t>(agreeing), query};
  if (has_dimension) node.operands.push_back(integer(DType::kS32, 0).id());
  return outermost(std::move(node));
}

Index Builder::work_item() {
  return index_of(id("get_local_id", Scope::kWorkItem, true),
                  below(function_.attributes.group_size));
}

Index Builder::sub_group() {
  const KernelAttributes& sizes = function_.attributes;
  return index_of(id("get_sub_group_id", Scope::kSubGroup, false),
                  below(sizes.group_size / sizes.sub_group_size));
}

Index Builder::sub_group_item() {
  return index_of(id("get_sub_group_local_id", Scope::kWorkItem, false),
                  below(function_.attributes.sub_group_size));
}

void Builder::barrier(Fence fence) { ordered(barrier_node(Op::kBarrier, fence)); }

void Builder::split_barrier(Fence fence, const Body& body) {
  use(Features::of({Feature::kSplitBarrier}));
  ordered(barrier_node(Op::kArrive, fence));
  body();
  ordered(barrier_node(Op::kWait, fence));
}

Value Builder::group_call(const std::string& callee, Type type, const std::vector<Value>& arguments,
                          bool undeclared) {
  return ordered(call_node(Op::kCall, callee, type, arguments, Scope::kSubGroup, undeclared));
}

Value Builder::invoke(const std::string& callee, const std::vector<Value>& arguments,
                      Scope collective, Type type, bool undeclared) {
  return ordered(call_node(Op::kInvoke, callee, type, arguments, collective, undeclared));
}

Index Builder::index_of(Value value, Range range) {
  if (const std::optional<int64_t> bits = value.constant_bits()) return *bits;
  const auto [first, last] = index_by_value_.equal_range(value.id());
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second.range() == range) return entry->second;
  }
  Index index = indices_.variable(range);
  if (!index.is_constant()) values_.emplace(index.as_atom()->id, value);
  index_by_value_.emplace(value.id(), index);
  return index;
}

void Builder::open(bool stops_hoisting) {
  const size_t limit = stops_hoisting ? open_.size() : open_.back().hoist_limit;
  open_.push_back({.hoist_limit = limit, .serial = ++blocks_made_});
}

// The owner joins its block only now, after all that was hoisted out of its body.
void Builder::close(int owner, double repeats) {
  Block block = std::move(open_.back());
  open_.pop_back();
  function_.nodes[owner].body = std::move(block.nodes);
  open_.back().nodes.push_back(owner);
  open_.back().cycles += (block.cycles + kLoopOverheadCycles) * repeats;
}

void Builder::nest(Node node, bool stops_hoisting, double repeats,
                   const std::function<void(Value)>& body) {
  open(stops_hoisting);
  const Value owner = ordered(std::move(node));
  open_.back().nodes.clear();
  body(owner);
  close(owner.id(), repeats);
}

void Builder::loop(const Index& begin, const Index& end, int64_t expected_trips,
                   const LoopBody& body) {
  const Index trips = end - begin;
  if (trips == Index(1)) return body(begin);
  if (trips.range().hi <= 0) return;
  const Range range{resolve(begin).range().lo, resolve(end).range().hi - 1};
  const DType scalar = index_type({range.lo, range.hi + 1});
  const Value first = convert(evaluate(*this, begin), scalar);
  const Value limit = convert(evaluate(*this, end), scalar);
  // With no trips, a load that the counter's narrow range made invariant must stay inside.
  nest({Op::kFor, {scalar}, {first.id(), limit.id()}}, range.lo == range.hi,
       static_cast<double>(expected_trips), [&](Value counter) { body(index_of(counter, range)); });
  Node& made = function_.nodes[open_.back().nodes.back()];
  made.immediate = unroll_factor(made, expected_trips);
}

// A GPU runs a thread's instructions in order, so only unrolling lets the loads of a short loop
// overlap. On the CPU it would only cost build time.
int64_t Builder::unroll_factor(const Node& loop, int64_t trips) const {
  if (!is_gpu_) return 1;
  int64_t size = 1;
  for (std::vector<int> pending = loop.body; !pending.empty() && size < kMaxUnrolledNodes;) {
    const Node& node = function_.nodes[pending.back()];
    pending.pop_back();
    const bool is_loop = node.op >= Op::kFor && node.op <= Op::kForever;
    if (is_loop || node.op == Op::kBreak || node.collective != Scope::kWorkItem) return 1;
    size += std::max<int64_t>(node.type.lanes, static_cast<int64_t>(cycles_of(node)));
    pending.insert(pending.end(), node.body.begin(), node.body.end());
  }
  return std::max<int64_t>(1, std::min({kMaxUnrolledNodes / size, kMaxUnrollFactor, trips}));
}

void Builder::task_loop(const Index& count, int64_t expected_trips, const LoopBody& body) {
  function_.max_tasks = std::max(function_.max_tasks, expected_trips);
  const int64_t most = count.range().hi;
  const Value trips =
      convert(evaluate(*this, count), is_gpu_ ? index_type({0, most}) : DType::kS64);
  nest({Op::kTaskFor, {index_type({0, most})}, {trips.id()}}, most == 1,
       static_cast<double>(expected_trips),
       [&](Value counter) { body(index_of(counter, below(most))); });
}

void Builder::forever(int64_t expected_trips, const Body& body) {
  nest({Op::kForever}, false, static_cast<double>(expected_trips), [&](Value) { body(); });
}

void Builder::leave_loop_if(Value condition) { ordered({Op::kBreak, {}, {condition.id()}}); }

void Builder::when(Value condition, double chance, const Body& body) {
  if (const std::optional<int64_t> known = condition.constant_bits()) {
    if (*known != 0) body();
    return;
  }
  nest({Op::kIf, {}, {condition.id()}}, true, chance, [&](Value) { body(); });
}

void Builder::scope(const Body& body) {
  const int64_t local_bytes = local_bytes_;
  nest({Op::kScope}, true, 1, [&](Value) { body(); });
  local_bytes_ = local_bytes;
}

void Builder::prefetch_for(const Body& body) {
  const double cycles = open_.back().cycles;
  only_prefetches_ = true;
  scope(body);
  only_prefetches_ = false;
  open_.back().cycles = cycles;  // most of it is dead code
}

double Builder::trial(const Body& body) {
  const int64_t max_tasks = function_.max_tasks;
  const Features features = function_.attributes.features;
  const double relative_peak = function_.attributes.relative_peak;
  open(true);
  body();
  const double cycles = open_.back().cycles;
  open_.pop_back();
  function_.attributes.features = features;
  function_.attributes.relative_peak = relative_peak;
  function_.max_tasks = max_tasks;
  return cycles;
}

bool Builder::in_scope(Value value) const {
  const Place place = places_[value.id()];
  return place.depth < open_.size() && open_[place.depth].serial == place.serial;
}

Function Builder::finish() {
  function_.cycles = open_.front().cycles;
  function_.body = std::move(open_.front().nodes);
  if (is_gpu_) {
    const bool fits = function_.max_tasks <= max_work_items_ / function_.attributes.group_size;
    function_.sharing = fits ? Sharing::kOneEach : Sharing::kInTurn;
  }
  verify(function_);
  if (!has_fp64_) do_without_fp64(function_);
  return std::move(function_);
}

}  // namespace jaxe::kernel
