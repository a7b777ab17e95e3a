#include "compiler/codegen/gpu/xmx.h"

#include "base/text.h"
#include "compiler/codegen/elemental/reduction.h"

namespace jaxe::codegen::gpu {
namespace {

// What the extension specifies, for a device that only emulates XMX.
std::string emulation(std::string_view name, DType dtype, int sub_group) {
  const char* widen = dtype == DType::kBF16 ? "as_float((uint)bits << 16)"
                                            : "vload_half(0, (__private half*)&bits)";
  const char* left_element = sub_group == 8 ? "intel_sub_group_shuffle(left, k / 2) >> (k % 2 * 16)"
                                            : "intel_sub_group_shuffle(convert_int8(left), k)";
  return concat("static float ", name, "_widen(m_ushort bits) { return ", widen, "; }\n",
                "static float8 ", name, '(', sub_group == 8 ? "int8" : "short8",
                " left, int8 right, float8 sums) {\n", "  for (int k = 0; k < 16; ++k) {\n",
                "    const int8 column = ", left_element, ";\n", "    float8 wide;\n",
                "    for (int m = 0; m < 8; ++m) wide[m] = ", name, "_widen(column[m]);\n",
                "    sums = fma(wide, ", name, "_widen(right[k / 2] >> (k % 2 * 16)), sums);\n",
                "  }\n  return sums;\n}\n");
}

}  // namespace

bool suits_xmx(const FusionContext& context) {
  const hlo::Instruction& hero = context.hero();
  const DType dtype = hero.operand(0)->shape.dtype;
  return context.target.features.has(Feature::kXmx) &&
         (dtype == DType::kBF16 || dtype == DType::kF16) && hero.operand(1)->shape.dtype == dtype &&
         accumulator_type(hero) == DType::kF32;
}

Value mma(const FusionContext& context, Value left, Value right, Value sums) {
  const Target& target = context.target;
  const DType dtype = context.hero().operand(0)->shape.dtype;
  const std::string name = concat(target.emulates_xmx ? "emulated_" : "intel_sub_group_",
                                  name_of(dtype), '_', name_of(dtype), "_matrix_mad_k16");
  const int sub_group = target.sub_group_sizes.front();
  context.builder.require_sub_group(sub_group);
  context.builder.use(Features::of({Feature::kXmx}));
  if (target.emulates_xmx) context.builder.define(emulation(name, dtype, sub_group));
  return context.builder.group_call(name, sums.type(), {left, right, sums}, !target.emulates_xmx);
}

}  // namespace jaxe::codegen::gpu
