#include "compiler/passes/layouts.h"

#include <algorithm>

#include "base/error.h"

namespace jaxe::passes {
namespace {

Dims major_to_minor(const Shape& shape) {
  return {shape.minor_to_major.rbegin(), shape.minor_to_major.rend()};
}

bool are_row_major(const std::vector<Dims>& layouts) {
  return std::ranges::all_of(layouts, &Dims::empty);
}

// Converts the leaves of `value` by the layouts from `next` on.
Value converted(Value value, const std::vector<Dims>& layouts, size_t& next,
                Value (*conversion)(Value, const Shape&)) {
  Values parts = leaves(value);
  for (Value& part : parts) {
    Shape laid_out = part->shape;
    if (next == layouts.size()) invalid("the program has more arrays than layouts");
    laid_out.minor_to_major = layouts[next++];
    if (!laid_out.minor_to_major.empty() &&
        !std::ranges::is_permutation(laid_out.minor_to_major, iota_dims(part.rank())))
      invalid("{", join(laid_out.minor_to_major, ","), "} is not a layout of ",
              part->shape.to_string());
    part = conversion(part, laid_out);
  }
  return assemble(value, value->shape, parts);
}

}  // namespace

Value into_layout(Value value, const Shape& laid_out) {
  if (laid_out.minor_to_major.empty()) return value;
  return reshape(transpose(value, major_to_minor(laid_out)), laid_out.dims);
}

Value out_of_layout(Value bytes, const Shape& laid_out) {
  if (laid_out.minor_to_major.empty()) return bytes;
  const Dims order = major_to_minor(laid_out);
  return transpose(reshape(bytes, pick(laid_out.dims, order)), inverse_permutation(order));
}

void honour_port_layouts(Module& module, const PortLayouts& layouts) {
  Computation& entry = *module.entry();
  if (size_t next = 0; !are_row_major(layouts.parameters)) {
    for (Instruction* parameter : entry.parameters())
      wrap_result(*parameter,
                  [&] { return converted(parameter, layouts.parameters, next, out_of_layout); });
  }
  if (size_t next = 0; !are_row_major(layouts.results))
    entry.set_root(converted(entry.root(), layouts.results, next, into_layout).get());
}

}  // namespace jaxe::passes
