// Each member of a group receives one share of every member's array, and combines those in the
// order of the group. An all-reduce then gathers the shares. So a device receives less than twice
// the array, however large the group, and all members get the same bits.
#include <algorithm>
#include <map>

#include "compiler/hlo/combiners.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

// While a whole group's arrays are no more than this, a second wait for the peers costs more than
// receiving and combining all of them.
constexpr int64_t kMaxGatheredBytes = int64_t{32} << 10;
constexpr int64_t kShareAlignment = 64;

// One collective among groups of one size.
class Splitter {
 public:
  Splitter(Instruction& collective, std::vector<Dims> groups)
      : collective_(collective),
        members_(std::ssize(groups.front())),
        attributes_(hlo::among_devices(std::move(groups))) {
    attributes_.dimensions = {0};
  }

  Values run() const {
    const Values inputs = operands_of(collective_);
    const std::vector<Shape> results = collective_.shape.leaves();
    const bool scatters = collective_.opcode == Opcode::kReduceScatter;
    int64_t bytes = 0;
    for (const Shape& result : results) bytes += result.byte_size();
    const bool gathers_shares = !scatters && members_ * bytes > kMaxGatheredBytes;

    std::vector<Shape> rows;
    for (const Shape& result : results) {
      const int64_t count = result.element_count();
      const int64_t unit = std::max<int64_t>(1, kShareAlignment / byte_width(result.dtype));
      const int64_t share = gathers_shares ? round_up(ceil_div(count, members_), unit) : count;
      rows.push_back(Shape::array(result.dtype, {members_, share}));
    }
    Values shares =
        exchange(scatters || gathers_shares ? Opcode::kAllToAll : Opcode::kAllGather, inputs, rows);
    for (Value& share : shares) share = combine_rows(share);
    if (gathers_shares) return exchange(Opcode::kAllGather, shares, results);
    for (size_t i = 0; i < shares.size(); ++i) shares[i] = reshape(shares[i], results[i].dims);
    return shares;
  }

 private:
  Values exchange(Opcode opcode, const Values& inputs, const std::vector<Shape>& results) const {
    std::vector<Instruction*> operands;
    for (const Value input : inputs) operands.push_back(input.get());
    Instruction* made =
        collective_.parent()->add(opcode, Shape::tuple(results), std::move(operands), attributes_);
    made->name = collective_.name;
    made->metadata = collective_.metadata;
    std::vector<Instruction*>& schedule = collective_.parent()->schedule;
    if (!schedule.empty()) schedule.insert(std::ranges::find(schedule, &collective_), made);
    return hlo::leaves(made);
  }

  Value combine_rows(Value rows) const {
    Computation* combiner = collective_.called[0];
    const std::optional<Opcode> op = hlo::simple_combiner(*combiner);
    const DType dtype = rows.dtype();
    // A narrow float is rounded once, at the end.
    if (op && is_float(dtype) && bit_width(dtype) < 32) rows = convert(rows, DType::kF32);
    Value total = slice_in_dim(rows, 0, 0, 1);
    for (int64_t member = 1; member < members_; ++member) {
      const Values pair = {total, slice_in_dim(rows, 0, member, member + 1)};
      total = op ? elementwise(*op, pair)
                 : build(total, Opcode::kMap, pair, {.dimensions = {0, 1}}, {}, {combiner});
    }
    return convert(total, dtype);
  }

  Instruction& collective_;
  const int64_t members_;
  hlo::Attributes attributes_;
};

Value is_member(Value beside, const std::vector<Dims>& groups, const hlo::DeviceGrid& grid) {
  std::string table(grid.size(), 0);
  for (const Dims& group : groups) {
    for (const int64_t position : group) table[position] = 1;
  }
  const Value position =
      build(beside, Opcode::kReplicaId, {}) * static_cast<double>(grid.partitions) +
      build(beside, Opcode::kPartitionId, {});
  const Value all = constant(beside, Shape::array(DType::kPred, {grid.size()}), table);
  return reshape(dynamic_slice_in_dim(all, 0, position, 1), {});
}

// Groups of different sizes need different kernels, so each size has its turn.
Value split(Instruction& collective, const hlo::DeviceGrid& grid) {
  std::map<size_t, std::vector<Dims>> by_size;
  for (Dims& group : device_groups(collective, grid)) {
    by_size[group.size()].push_back(std::move(group));
  }
  Values results;
  for (const auto& [size, groups] : by_size) {
    Values made = Splitter(collective, groups).run();
    for (size_t i = 0; i < results.size(); ++i) {
      made[i] = select(is_member(&collective, groups, grid), made[i], results[i]);
    }
    results = std::move(made);
  }
  return assemble(&collective, collective.shape, results);
}

}  // namespace

bool split_reducing_collectives(Module& module, const hlo::DeviceGrid& grid) {
  bool found = false;
  rewrite_all(module, [&](Instruction& each) -> Value {
    if (each.opcode != Opcode::kAllReduce && each.opcode != Opcode::kReduceScatter) return {};
    found = true;
    return split(each, grid);
  });
  complete_schedules(module);
  return found;
}

}  // namespace jaxe::passes
