// Stages with no hero, updates in place and short FFTs: an independent computation at each place.
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/walk.h"
#include "compiler/codegen/elemental/butterfly.h"
#include "compiler/codegen/elemental/turns.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

void walk_cheapest(const StageContext& context, const Box& box,
                   const std::function<void(const Step&)>& body) {
  const std::vector<Vectorization> options = vectorizations(box.dims, context.target);
  context.emit_cheapest(options.size(),
                        [&](size_t option) { walk(context, box, options[option], {}, body); });
}

void emit_box(const StageContext& context, const Box& box) {
  walk_cheapest(context, box, [&](const Step& step) { context.compute(step.places, step.tail); });
}

void transpose_in_place(Builder& builder, const Array& square, int lanes) {
  std::vector<Value> real;
  std::vector<Value> imaginary;
  for (int i = 0; i < lanes; ++i) {
    const Number row = square.load(builder, builder.lane(lanes) + i * lanes);
    real.push_back(row.value);
    if (is_complex(square.dtype)) imaginary.push_back(row.imaginary);
  }
  real = transpose(std::move(real));
  imaginary = transpose(std::move(imaginary));
  for (int i = 0; i < lanes; ++i) {
    square.store(builder.lane(lanes) + i * lanes,
                 {square.dtype, real[i], imaginary.empty() ? Value() : imaginary[i]});
  }
}

// Reads a square in vectors along one dimension, turns it in registers, and writes along the other.
void emit_through_squares(const StageContext& context, const Turns& turns) {
  Builder& builder = context.builder;
  const Box& box = context.box;
  const int lanes =
      lanes_for(std::min(box.dims[turns.read_dim()], box.dims[turns.write_dim()]), context.target);
  Dims tiles = box.dims;
  for (const int64_t dim : {turns.read_dim(), turns.write_dim()})
    tiles[dim] = ceil_div(tiles[dim], lanes);
  context.parallel_for(product(tiles), [&](const Index& number) {
    const Indices tile = delinearize(number, tiles);
    const auto for_each_vector =
        [&](int64_t along, int64_t across,
            const std::function<void(const Indices&, const Index&, const Tail&)>& body) {
          const VectorPosition vector =
              vector_position(builder, tile[along], lanes, box.dims[along]);
          bounded_loop(
              builder, tile[across] * lanes, lanes, box.dims[across], [&](const Index& row) {
                Indices place = tile;
                place[along] = vector.position;
                place[across] =
                    narrow(builder, tile[across] * lanes + row, kernel::below(box.dims[across]));
                body(box.at(place), row * lanes + builder.lane(lanes), vector.tail);
              });
        };
    std::vector<Array> squares;
    for (size_t i = 0; i < turns.size(); ++i)
      squares.push_back(Array::allocate(builder, turns.dtype(i), lanes * lanes));
    for_each_vector(turns.read_dim(), turns.write_dim(),
                    [&](const Indices& place, const Index& slot, const Tail&) {
                      for (size_t i = 0; i < turns.size(); ++i)
                        squares[i].store(slot, turns.read(i, place));
                    });
    for (const Array& square : squares) transpose_in_place(builder, square, lanes);
    for_each_vector(turns.write_dim(), turns.read_dim(),
                    [&](const Indices& place, const Index& slot, const Tail& tail) {
                      for (size_t i = 0; i < turns.size(); ++i)
                        turns.supply(i, place, squares[i].load(builder, slot));
                      context.compute({place}, tail);
                    });
  });
}

// Each piece of a concatenation at the root can have loops of its own, with no test inside them.
void emit_pieces(const StageContext& context, int64_t dim) {
  Box box = context.box;
  for (const hlo::Instruction* piece : context.hero().operands()) {
    box.dims[dim] = piece->shape.dims[dim];
    emit_box(context, box);
    box.origin[dim] = box.origin[dim] + box.dims[dim];
  }
}

}  // namespace

void emit_loop(const StageContext& context) {
  // Squares take longer to build, which only a sizeable array repays.
  constexpr int64_t kLeastTurnedElements = 2048;
  constexpr int64_t kLeastSide = 8;
  const std::optional<Turns> turns = product(context.stage.space) >= kLeastTurnedElements
                                         ? Turns::of(context, kLeastSide)
                                         : std::nullopt;
  if (turns) return emit_through_squares(context, *turns);
  const hlo::Instruction& root = context.hero();
  if (root.opcode != hlo::Opcode::kConcatenate) return emit_box(context, context.box);
  const int64_t dim = root.attributes.dimensions[0];
  const Dims& dims = context.box.dims;
  // Short pieces would share their cache lines, and are better woven together in registers.
  constexpr int64_t kShortRow = 4;
  if (dims[dim] != root.shape.dims[dim] || product(std::span(dims).subspan(dim)) <= kShortRow) {
    return emit_box(context, context.box);
  }
  emit_pieces(context, dim);
}

// The body is long, so it is neither unrolled nor given a short last vector.
void emit_butterflies(const StageContext& context) {
  const Box box = transforms_in(context);
  std::vector<Vectorization> options = vectorizations(box.dims, context.target);
  std::erase_if(options, [end = options[0].end](const auto& each) { return each.end != end; });
  context.emit_cheapest(options.size(), [&](size_t option) {
    walk(context, box, options[option], {.may_repeat = true},
         [&](const Step& step) { compute_butterfly(context, step.places[0], step.tail); });
  });
}

void emit_update(const StageContext& context) {
  walk_cheapest(context, Box::whole(context.hero().operand(1)->shape.dims), [&](const Step& step) {
    for (const Indices& place : step.places) context.update(place, step.tail);
  });
}

}  // namespace jaxe::codegen::cpu
