// Fusions with no hero, updates in place and short FFTs: an independent computation at each index.
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/elemental/butterfly.h"
#include "compiler/codegen/elemental/transpose.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

// Tiles take longer to build, which only a sizeable array repays.
constexpr int64_t kMinTiledElements = 2048;
constexpr int64_t kMinTiledSide = 5;
// Short pieces would share their cache lines, and are better woven together in registers.
constexpr int64_t kShortRow = 4;

struct LoopConfig {
  enum class Loops : uint8_t { kOneNest, kNestForEachPiece, kTiles };

  Loops loops = Loops::kOneNest;
  Vectorization vectorization;  // of the one nest
  int tile_side = 1;
};

bool has_long_pieces(const FusionContext& context) {
  const hlo::Instruction& root = context.hero();
  if (root.opcode != hlo::Opcode::kConcatenate) return false;
  const int64_t dim = root.attributes.dimensions[0];
  const Dims& dims = context.box.dims;
  return dims[dim] == root.shape.dims[dim] && product(std::span(dims).subspan(dim)) > kShortRow;
}

std::vector<LoopConfig> candidates(const FusionContext& context,
                                   const std::optional<TiledTransposes>& transposes) {
  const Dims& dims = context.box.dims;
  if (transposes) {
    const int64_t extent = std::min(dims[transposes->read_dim()], dims[transposes->write_dim()]);
    return {{.loops = LoopConfig::Loops::kTiles, .tile_side = lanes_for(extent, context.target)}};
  }
  if (has_long_pieces(context)) return {{.loops = LoopConfig::Loops::kNestForEachPiece}};
  std::vector<LoopConfig> configs;
  for (const Vectorization& each : vectorizations(dims, context.target))
    configs.push_back({.vectorization = each});
  return configs;
}

void transpose_in_place(Builder& builder, const Array& tile_array, int lanes) {
  std::vector<Value> real;
  std::vector<Value> imaginary;
  for (int i = 0; i < lanes; ++i) {
    const Number row = tile_array.load(builder, builder.lane(lanes) + i * lanes);
    real.push_back(row.value);
    if (is_complex(tile_array.dtype)) imaginary.push_back(row.imaginary);
  }
  real = transpose(std::move(real));
  imaginary = transpose(std::move(imaginary));
  for (int i = 0; i < lanes; ++i) {
    tile_array.store(builder.lane(lanes) + i * lanes,
                     {tile_array.dtype, real[i], imaginary.empty() ? Value() : imaginary[i]});
  }
}

// Reads a tile in vectors along one dimension, transposes it in registers, and writes along the
// other.
void emit_tiled_transposes(const FusionContext& context, const TiledTransposes& transposes,
                           int lanes) {
  Builder& builder = context.builder;
  const Box& box = context.box;
  Dims grid = box.dims;
  for (const int64_t dim : {transposes.read_dim(), transposes.write_dim()})
    grid[dim] = ceil_div(grid[dim], lanes);
  context.parallel_for(product(grid), [&](const Index& number) {
    const Indices tile = delinearize(number, grid);
    const auto for_each_vector =
        [&](int64_t along, int64_t across,
            const std::function<void(const Indices&, const Index&, const Tail&)>& body) {
          const VectorPosition vector =
              vector_position(builder, tile[along], lanes, box.dims[along]);
          bounded_loop(
              builder, tile[across] * lanes, lanes, box.dims[across], [&](const Index& row) {
                Indices index = tile;
                index[along] = vector.position;
                index[across] =
                    narrow(builder, tile[across] * lanes + row, kernel::below(box.dims[across]));
                body(box.at(index), row * lanes + builder.lane(lanes), vector.tail);
              });
        };
    std::vector<Array> staged;
    for (size_t i = 0; i < transposes.size(); ++i)
      staged.push_back(Array::allocate(builder, transposes.dtype(i), lanes * lanes));
    for_each_vector(transposes.read_dim(), transposes.write_dim(),
                    [&](const Indices& index, const Index& slot, const Tail&) {
                      for (size_t i = 0; i < transposes.size(); ++i)
                        staged[i].store(slot, transposes.read(i, index));
                    });
    for (const Array& tile_array : staged) transpose_in_place(builder, tile_array, lanes);
    for_each_vector(transposes.write_dim(), transposes.read_dim(),
                    [&](const Indices& index, const Index& slot, const Tail& tail) {
                      for (size_t i = 0; i < transposes.size(); ++i)
                        transposes.supply(i, index, staged[i].load(builder, slot));
                      context.compute({index}, tail);
                    });
  });
}

// Each piece of a concatenation at the root can have loops of its own, with no test inside them.
void emit_pieces(const FusionContext& context, const std::function<void(const Iteration&)>& body) {
  const int64_t dim = context.hero().attributes.dimensions[0];
  Box box = context.box;
  for (const hlo::Instruction* piece : context.hero().operands()) {
    box.dims[dim] = piece->shape.dims[dim];
    cheapest_loop_nest(context, box, {}, body);
    box.origin[dim] = box.origin[dim] + box.dims[dim];
  }
}

// A processor's own prefetcher starts again at each row of a window into a larger array. Returns
// how many rows ahead to ask for, or 0.
int64_t rows_to_prefetch(const FusionContext& context, const Dims& dims) {
  constexpr int64_t kLongestRowBytes = 8 << 10;
  constexpr int64_t kShortestRowBytes = 128;
  constexpr int64_t kBytesAhead = 4 << 10;
  if (dims.size() < 2 || dims[dims.size() - 2] == 1) return 0;
  for (const hlo::Instruction* each : context.analysis.computation->post_order()) {
    const bool is_update = each->opcode == hlo::Opcode::kDynamicUpdateSlice;
    if (!is_update && each->opcode != hlo::Opcode::kDynamicSlice) continue;
    const Shape& whole = each->operand(0)->shape;
    const Shape& window = is_update ? each->operand(1)->shape : each->shape;
    if (window.rank() < 2 || window.dims.back() == whole.dims.back()) continue;
    const int64_t row = window.dims.back() * byte_width(window.dtype);
    if (row >= kShortestRowBytes && row <= kLongestRowBytes &&
        whole.byte_size() > 2 * context.target.l2_cache_bytes) {
      return ceil_div(kBytesAhead, row);
    }
  }
  return 0;
}

using Body = std::function<void(const Iteration&)>;

Body with_prefetches(const FusionContext& context, const Dims& dims, Body body) {
  const int64_t rows = rows_to_prefetch(context, dims);
  if (rows == 0) return body;
  return [&context, rows, body = std::move(body)](const Iteration& iteration) {
    Iteration ahead{iteration.indices, {iteration.tail.lanes}, iteration.number};
    for (Indices& index : ahead.indices) index.end()[-2] = index.end()[-2] + rows;
    context.builder.prefetch_for([&] { body(ahead); });
    body(iteration);
  };
}

void emit(const FusionContext& context, const std::optional<TiledTransposes>& transposes,
          const LoopConfig& config) {
  const auto compute = [&](const Iteration& iteration) {
    context.compute(iteration.indices, iteration.tail);
  };
  switch (config.loops) {
    case LoopConfig::Loops::kOneNest:
      return loop_nest(context, context.box, config.vectorization, {},
                       with_prefetches(context, context.box.dims, compute));
    case LoopConfig::Loops::kNestForEachPiece:
      return emit_pieces(context, compute);
    case LoopConfig::Loops::kTiles:
      return emit_tiled_transposes(context, transposes.value(), config.tile_side);
  }
}

}  // namespace

void emit_loop(const FusionContext& context) {
  const std::optional<TiledTransposes> transposes =
      product(context.analysis.space) >= kMinTiledElements
          ? TiledTransposes::of(context, kMinTiledSide)
          : std::nullopt;
  const std::vector<LoopConfig> configs = candidates(context, transposes);
  context.emit_cheapest(configs.size(), [&](size_t i) { emit(context, transposes, configs[i]); });
}

// The config of a short FFT, and that of an update, is just a vectorization. This body is long, so
// it is neither unrolled nor given a short last vector.
void emit_butterflies(const FusionContext& context) {
  const Box box = transforms_in(context);
  std::vector<Vectorization> configs = vectorizations(box.dims, context.target);
  std::erase_if(configs, [end = configs[0].end](const auto& each) { return each.end != end; });
  context.emit_cheapest(configs.size(), [&](size_t i) {
    loop_nest(context, box, configs[i], {.may_repeat = true}, [&](const Iteration& iteration) {
      compute_butterfly(context, iteration.indices[0], iteration.tail);
    });
  });
}

void emit_update(const FusionContext& context) {
  const Dims& dims = context.hero().operand(1)->shape.dims;
  const auto update = [&](const Iteration& iteration) {
    for (const Indices& index : iteration.indices) context.update(index, iteration.tail);
  };
  cheapest_loop_nest(context, Box::whole(dims), {}, with_prefetches(context, dims, update));
}

}  // namespace jaxe::codegen::cpu
