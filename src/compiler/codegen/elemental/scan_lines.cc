#include "compiler/codegen/elemental/scan_lines.h"

namespace jaxe::codegen {

ScanLines::ScanLines(const FusionContext& context)
    : context_(context),
      reduction_(context.values, context.hero()),
      scan_(*fusion::as_scan(context.hero())),
      lines_(context.box) {
  lines_.dims[scan_.dim] = 1;
}

Indices ScanLines::index_at(Indices line, const Index& step) const {
  line[scan_.dim] = scan_.is_reverse ? length() - 1 - step : step;
  return line;
}

Numbers ScanLines::inputs_at(const Indices& index) const {
  return context_.values.operands_at(context_.hero(), 0, context_.hero().operands().size() / 2,
                                     index);
}

// The combiner always sees its operands in the order of their positions.
Numbers ScanLines::extend(const Numbers& total, const Numbers& next) const {
  return scan_.is_reverse ? reduction_.combine(next, total) : reduction_.combine(total, next);
}

}  // namespace jaxe::codegen
