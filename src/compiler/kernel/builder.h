// Builds a kernel function. Pure values are numbered and hoisted out of loops as they are made, and
// a running estimate of the cycles lets an emitter try several schedules and keep the cheapest.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/mma.h"
#include "base/target.h"
#include "compiler/kernel/index.h"
#include "compiler/kernel/ir.h"

namespace jaxe::kernel {

class Builder;

// A handle on a node. compiler/kernel/arithmetic.h has its operators.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, int id) : builder_(builder), id_(id) {}

  bool is_set() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  int id() const { return id_; }
  const Node& node() const;
  Type type() const { return node().type; }
  DType scalar() const { return type().scalar; }
  int lanes() const { return type().lanes; }
  // The bits, if this is a scalar constant.
  std::optional<int64_t> constant_bits() const;

 private:
  Builder* builder_ = nullptr;
  int id_ = -1;
};

// A mutable private value. Scalars that are stored in a vector variable fill all its lanes.
class Variable {
 public:
  Variable(Value initial, int lanes);
  Value get() const;
  void set(Value value) const;

 private:
  Value declaration_;
};

class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Index&)>;

  explicit Builder(const Target& target = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  bool is_gpu() const { return is_gpu_; }
  bool has_fp64() const { return has_fp64_; }

  Value pure(Node node);
  Value ordered(Node node);
  Value constant_from_bits(DType scalar, uint64_t bits);
  Value integer(DType scalar, int64_t value) { return constant_from_bits(scalar, value); }
  Value real(DType scalar, double value);
  Value boolean(bool value) { return integer(DType::kPred, value ? 1 : 0); }

  Buffer parameter(DType scalar, int64_t count);
  // Lives until the current block ends. Local memory is reused after a scope, which must then end
  // with a barrier.
  Buffer allocate(DType scalar, int64_t count, Space space = Space::kPrivate);
  // From now on, an access outside its buffer goes to its start, and sets the first byte of
  // `fault`.
  void check_bounds(const Buffer& fault) { fault_ = fault; }
  const std::optional<Buffer>& fault() const { return fault_; }

  // For tasks that are work-groups. Sizes are set before the numbers that they bound are asked for.
  void set_group_size(int64_t size) { function_.attributes.group_size = size; }
  void require_sub_group(int size) { function_.attributes.sub_group_size = size; }
  void use(const Mma& mma) {
    use(mma.features);
    function_.attributes.relative_peak = mma.peak;
  }
  void use(Features features) {
    function_.attributes.features = function_.attributes.features | features;
  }
  Value work_group() { return id("get_group_id", Scope::kWorkGroup, true); }
  Index work_item();
  Index sub_group();
  Index sub_group_item();

  void barrier(Fence fence = Fence::kLocal);
  // Runs the body between the two halves of a barrier.
  void split_barrier(Fence fence, const Body& body);
  // A function that all work-items of a sub-group run together. If it is `undeclared` on some
  // driver, the kernel declares it.
  Value group_call(const std::string& callee, Type type, const std::vector<Value>& arguments,
                   bool undeclared = false);
  // A call that stays even if nothing uses its result.
  Value invoke(const std::string& callee, const std::vector<Value>& arguments, Scope collective,
               Type type = {.lanes = 0}, bool undeclared = false);

  // Takes the values 0 to count - 1 at once. What depends on it is a vector.
  Index lane(int count);
  // The index that has this integer value, which must lie in `range`.
  Index index_of(Value value, Range range);
  Value value_of(const Atom& variable) const { return values_.at(variable.id); }
  IndexPool& indices() { return indices_; }

  void loop(int64_t count, const LoopBody& body) { loop(0, count, count, body); }
  // `expected_trips` is for the estimate alone.
  void loop(const Index& begin, const Index& end, int64_t expected_trips, const LoopBody& body);
  // Shares the iterations among the launch's tasks. Such loops do not nest, and a function that has
  // any stores nothing outside them.
  void task_loop(int64_t count, const LoopBody& body) { task_loop(count, count, body); }
  void task_loop(const Index& count, int64_t expected_trips, const LoopBody& body);
  void forever(int64_t expected_trips, const Body& body);
  void leave_loop_if(Value condition);
  // Nothing is hoisted out of these two. `chance` is for the estimate alone.
  void when(Value condition, double chance, const Body& body);
  void scope(const Body& body);
  // Does nothing that `body` does, but asks for the vectors in global memory that it would touch.
  void prefetch_for(const Body& body);
  // The cycles that `body` would take. What it builds is thrown away.
  double trial(const Body& body);

  bool in_scope(Value value) const;
  // How many blocks it is inside.
  size_t depth_of(Value value) const { return places_[value.id()].depth; }
  const Function& function() const { return function_; }

  // Completes the function, verifies it and hands it over.
  Function finish();

 private:
  struct Block {
    std::vector<int> nodes;
    double cycles = 0;
    size_t hoist_limit = 0;  // the outermost depth that a pure node made here may move to
    int serial = 0;
  };
  struct Place {
    size_t depth;
    int serial;
  };

  Value append(Node node, size_t depth);
  double cycles_of(const Node& node) const;
  Value outermost(Node node);
  Value id(const char* query, Scope agreeing, bool has_dimension);
  int64_t unroll_factor(const Node& loop, int64_t trips) const;
  void open(bool stops_hoisting);
  void close(int owner, double repeats);
  void nest(Node node, bool stops_hoisting, double repeats, const std::function<void(Value)>& body);

  Function function_;
  std::vector<Place> places_;  // of each node
  std::vector<Block> open_;
  int blocks_made_ = 0;
  std::unordered_multimap<uint64_t, int> numbered_;
  IndexPool indices_;
  std::unordered_map<int, Value> values_;               // by atom id
  std::unordered_multimap<int, Index> index_by_value_;  // by node id

  bool is_gpu_;
  bool has_fp64_;
  int64_t max_work_items_;
  int64_t local_bytes_ = 0;  // in use
  std::optional<Buffer> fault_;
  bool only_prefetches_ = false;
};

}  // namespace jaxe::kernel
