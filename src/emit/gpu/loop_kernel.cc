// Stages with no hero, and updates in place.
#include "emit/gpu/grid.h"
#include "emit/gpu/kernels.h"

namespace jaxe::emit::gpu {
namespace {

using hlo::Instruction;

// A transpose that moves the innermost dimension, so that it cannot be read and written in order.
struct Turn {
  const Instruction* transpose;
  int64_t read_dim;  // of its result: along these the source and the destination are contiguous
  int64_t write_dim;
};

std::optional<Turn> find_turn(const StageContext& context) {
  for (const Instruction* instruction : context.stage.computation->post_order()) {
    if (instruction->opcode != hlo::Opcode::kTranspose) continue;
    const Dims& dims = instruction->shape.dims;
    const Dims& order = instruction->attributes.dimensions;
    const int64_t write_dim = innermost_dim(dims);
    const int64_t read_dim =
        std::find(order.begin(), order.end(), innermost_dim(instruction->operand(0)->shape.dims)) -
        order.begin();
    if (write_dim >= 0 && read_dim != write_dim &&
        std::min(dims[read_dim], dims[write_dim]) >= kGroupSide &&
        index_at_root(*instruction, Indices(dims.size()))) {
      return Turn{instruction, read_dim, write_dim};
    }
  }
  return std::nullopt;
}

// A work-group reads a square along one dimension, and takes it out of local memory along the
// other.
void emit_through_tiles(const StageContext& context, const Turn& turn) {
  Builder& builder = context.builder;
  const Dims& dims = turn.transpose->shape.dims;
  Dims tiles = dims;
  for (const int64_t dim : {turn.read_dim, turn.write_dim})
    tiles[dim] = ceil_div(dims[dim], kGroupSide);
  // The odd pitch spreads a column over the banks.
  constexpr int64_t kPitch = kGroupSide + 1;
  const Array square = Array::allocate(builder, turn.transpose->shape.dtype, kGroupSide * kPitch,
                                       kernel::Space::kLocal);
  const Index fast = work_item(builder) % kGroupSide;
  const Index slow = work_item(builder) / kGroupSide;

  context.parallel_for(product(tiles), [&](const Index& tile) {
    const auto visit = [&](const Index& read_offset, const Index& write_offset,
                           const std::function<void(const Indices&, const Index&)>& body) {
      Indices place = delinearize(tile, tiles);
      const Index down = place[turn.read_dim] * kGroupSide + read_offset;
      const Index across = place[turn.write_dim] * kGroupSide + write_offset;
      when_below(builder, down, dims[turn.read_dim], [&](const Index& row) {
        when_below(builder, across, dims[turn.write_dim], [&](const Index& column) {
          place[turn.read_dim] = row;
          place[turn.write_dim] = column;
          body(place, read_offset * kPitch + write_offset);
        });
      });
      builder.barrier();
    };
    visit(fast, slow, [&](const Indices& place, const Index& slot) {
      square.store(slot, context.values.at(*turn.transpose, place));
    });
    visit(slow, fast, [&](const Indices& place, const Index& slot) {
      context.values.remember(*turn.transpose, place, {square.load(builder, slot)});
      const Indices index = *index_at_root(*turn.transpose, place);
      context.finish({index}, {context.values.all_at(context.hero(), index)}, {});
    });
  });
}

}  // namespace

void emit_loop(const StageContext& context) {
  if (const std::optional<Turn> turn = context.shares_tasks ? find_turn(context) : std::nullopt) {
    return emit_through_tiles(context, *turn);
  }
  for_each_element(context, context.box, [&](const Indices& place) {
    context.finish({place}, {context.values.all_at(context.hero(), place)}, {});
  });
}

void emit_update(const StageContext& context) {
  for_each_element(context, Box::whole(context.hero().operand(1)->shape.dims),
                   [&](const Indices& place) { context.update(place, {}); });
}

}  // namespace jaxe::emit::gpu
