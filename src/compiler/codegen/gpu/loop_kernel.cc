// Fusions with no hero, and updates in place.
#include "compiler/codegen/elemental/transpose.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"

namespace jaxe::codegen::gpu {
namespace {

// A work-group reads a tile along one dimension, and takes it out of local memory along the
// other.
void emit_tiled_transposes(const FusionContext& context, const TiledTransposes& transposes) {
  Builder& builder = context.builder;
  const Box& box = context.box;
  const int64_t read_dim = transposes.read_dim();
  const int64_t write_dim = transposes.write_dim();
  Dims grid = box.dims;
  for (const int64_t dim : {read_dim, write_dim}) grid[dim] = ceil_div(grid[dim], kGroupSide);
  // The odd pitch spreads a column over the banks.
  constexpr int64_t kPitch = kGroupSide + 1;
  std::vector<Array> staged;
  for (size_t i = 0; i < transposes.size(); ++i)
    staged.push_back(
        Array::allocate(builder, transposes.dtype(i), kGroupSide * kPitch, kernel::Space::kLocal));
  const Index fast = work_item(builder) % kGroupSide;
  const Index slow = work_item(builder) / kGroupSide;

  context.parallel_for(product(grid), [&](const Index& tile) {
    const auto visit = [&](const Index& read_offset, const Index& write_offset,
                           const std::function<void(const Indices&, const Index&)>& body) {
      Indices index = delinearize(tile, grid);
      when_below(builder, index[read_dim] * kGroupSide + read_offset, box.dims[read_dim],
                 [&](const Index& row) {
                   when_below(builder, index[write_dim] * kGroupSide + write_offset,
                              box.dims[write_dim], [&](const Index& column) {
                                index[read_dim] = row;
                                index[write_dim] = column;
                                body(box.at(index), read_offset * kPitch + write_offset);
                              });
                 });
      builder.barrier();
    };
    visit(fast, slow, [&](const Indices& index, const Index& slot) {
      for (size_t i = 0; i < transposes.size(); ++i)
        staged[i].store(slot, transposes.read(i, index));
    });
    visit(slow, fast, [&](const Indices& index, const Index& slot) {
      for (size_t i = 0; i < transposes.size(); ++i)
        transposes.supply(i, index, staged[i].load(builder, slot));
      context.compute({index}, {});
    });
  });
}

}  // namespace

void emit_loop(const FusionContext& context) {
  if (const std::optional<TiledTransposes> transposes = TiledTransposes::of(context, kGroupSide))
    return emit_tiled_transposes(context, *transposes);
  for_each_element(context, context.box,
                   [&](const Indices& index) { context.compute({index}, {}); });
}

void emit_update(const FusionContext& context) {
  for_each_element(context, Box::whole(context.hero().operand(1)->shape.dims),
                   [&](const Indices& index) { context.update(index, {}); });
}

}  // namespace jaxe::codegen::gpu
