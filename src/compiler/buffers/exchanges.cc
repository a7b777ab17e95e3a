#include "compiler/buffers/exchanges.h"

#include <algorithm>

#include "base/error.h"

namespace jaxe::compiler {
namespace {

using hlo::Opcode;
using program::Slice;
using Slices = std::vector<Slice>;

// Where `whole` ends early, the last shares are short or empty.
Slices shares_of(const Slice& whole, int64_t share_bytes, int64_t count) {
  Slices shares;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t start = std::min(index * share_bytes, whole.size);
    shares.push_back({whole.slot, whole.offset + start, std::min(share_bytes, whole.size - start)});
  }
  return shares;
}

std::vector<Dims> from_first_to_all(const std::vector<Dims>& groups) {
  std::vector<Dims> pairs;
  for (const Dims& group : groups) {
    for (const int64_t member : group) pairs.push_back({group.front(), member});
  }
  return pairs;
}

program::Route route_of(const hlo::Instruction& collective, int64_t members, const Slice& operand,
                        const Slice& result) {
  switch (collective.opcode) {
    case Opcode::kAllGather:
      return {Slices(members, operand), shares_of(result, operand.size, members)};
    case Opcode::kAllToAll:
      return {shares_of(operand, result.size / members, members),
              shares_of(result, result.size / members, members)};
    case Opcode::kCollectiveBroadcast:
    case Opcode::kCollectivePermute:
      return {{{operand.slot}, operand}, {result, {result.slot}}};
    default:
      internal(describe(collective), " is no exchange of bytes");
  }
}

}  // namespace

program::ExchangeThunk lower_collective(const hlo::Instruction& collective,
                                        const hlo::DeviceGrid& grid, const Slices& operands,
                                        const Slices& results) {
  const Opcode opcode = collective.opcode;
  program::ExchangeThunk thunk = {std::string(name_of(opcode)), device_groups(collective, grid)};
  if (opcode == Opcode::kCollectiveBroadcast) thunk.groups = from_first_to_all(thunk.groups);
  thunk.clears_unreached =
      opcode == Opcode::kCollectiveBroadcast || opcode == Opcode::kCollectivePermute;
  const int64_t members = std::ssize(thunk.groups.front());
  if (opcode == Opcode::kRaggedAllToAll) {
    const Shape& shape = collective.shape;
    thunk.ragged = {.input = operands[0],
                    .output = results[0],
                    .row_bytes = shape.byte_size() / shape.dims[0],
                    .input_offsets = operands[2],
                    .sizes = operands[3],
                    .output_offsets = operands[4]};
  } else if (opcode == Opcode::kAllToAll && collective.attributes.dimensions.empty()) {
    thunk.routes = {{operands, results}};
  } else {
    for (size_t i = 0; i < results.size(); ++i) {
      thunk.routes.push_back(route_of(collective, members, operands[i], results[i]));
    }
  }
  return thunk;
}

}  // namespace jaxe::compiler
