// Stages with no hero, and updates in place: one independent computation for each element.
#include "emit/cpu/kernels.h"
#include "emit/cpu/walk.h"

namespace jaxe::emit::cpu {
namespace {

void walk_cheapest(const StageContext& context, const Box& box,
                   const std::function<void(const Step&)>& body) {
  const std::vector<Vectorization> options = vectorizations(box.dims, context.target);
  context.emit_cheapest(options.size(),
                        [&](size_t option) { walk(context, box, options[option], true, body); });
}

void emit_box(const StageContext& context, const Box& box) {
  walk_cheapest(context, box, [&](const Step& step) {
    std::vector<Numbers> results;
    for (const Indices& place : step.places)
      results.push_back(context.values.all_at(context.hero(), place));
    context.finish(step.places, results, step.tail);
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

void emit_update(const StageContext& context) {
  walk_cheapest(context, Box::whole(context.hero().operand(1)->shape.dims), [&](const Step& step) {
    for (const Indices& place : step.places) context.update(place, step.tail);
  });
}

}  // namespace jaxe::emit::cpu
