#include "compiler/hlo/printer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"
#include "compiler/hlo/literal.h"

namespace jaxe::hlo {
namespace {

constexpr int64_t kMaxElementsShown = 16;

std::string reference(const Instruction& instruction) {
  return concat('%', instruction.name, '.', instruction.id());
}

template <typename Item, typename Format>
std::string list(const std::vector<Item>& items, std::string_view separator, const Format& format) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Item& item : items) parts.push_back(format(item));
  return join(parts, separator);
}

std::string references(const std::vector<Instruction*>& instructions) {
  return list(instructions, ", ", [](const Instruction* each) { return reference(*each); });
}

std::string element_text(DType dtype, uint64_t bits) {
  if (is_signed(dtype)) return concat(decode_integer(dtype, bits));
  if (!is_float(dtype)) return concat(bits);
  std::array<char, 32> text;
  const double value = decode_real(dtype, bits);
  const auto end = dtype == DType::kF64
                       ? std::to_chars(text.begin(), text.end(), value)
                       : std::to_chars(text.begin(), text.end(), static_cast<float>(value));
  return {text.begin(), end.ptr};
}

std::string literal_text(const Instruction& constant) {
  if (!constant.shape.is_array()) return "";
  const DType part = component_type(constant.shape.dtype);
  const std::string& literal = constant.attributes.literal;
  const int64_t count = std::ssize(literal) / byte_width(part);
  std::vector<std::string> parts;
  for (int64_t i = 0; i < std::min(count, kMaxElementsShown); ++i) {
    parts.push_back(element_text(part, read_bits(literal, part, i)));
  }
  if (count > kMaxElementsShown) parts.emplace_back("...");
  return join(parts, ", ");
}

// Collects ", name=value" for the attributes that are set.
class AttributeText {
 public:
  void add(std::string_view name, const std::string& value) {
    if (!value.empty()) text_ += concat(", ", name, '=', value);
  }
  void add_list(std::string_view name, const std::string& items) {
    if (!items.empty()) add(name, concat('{', items, '}'));
  }
  void add(std::string_view name, const Dims& dims) { add_list(name, join(dims, ",")); }
  void add(std::string_view name, int64_t value) {
    if (value != 0) add(name, concat(value));
  }
  void add_flag(std::string_view name, bool is_set) { add(name, is_set ? "true" : ""); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_geometry(AttributeText& out, const Attributes& a) {
  out.add("dimensions", a.dimensions);
  out.add_list("slice", list(a.slice, ", ", [](const SliceDim& dim) {
                 return concat('[', dim.start, ':', dim.limit, ':', dim.stride, ']');
               }));
  out.add("padding", list(a.padding, "x", [](const PadDim& dim) {
            return concat(dim.low, '_', dim.high, '_', dim.interior);
          }));
  out.add_list("window", list(a.window, ", ", [](const WindowDim& dim) {
                 return concat("size=", dim.size, " stride=", dim.stride, " pad=", dim.padding_low,
                               '_', dim.padding_high, " dilate=", dim.base_dilation, '_',
                               dim.window_dilation, dim.reversed ? " reversed" : "");
               }));
  out.add("slice_sizes", a.slice_sizes);
  out.add("lhs_batch_dims", a.dot.lhs_batch);
  out.add("lhs_contracting_dims", a.dot.lhs_contracting);
  out.add("rhs_batch_dims", a.dot.rhs_batch);
  out.add("rhs_contracting_dims", a.dot.rhs_contracting);
}

void add_indexing(AttributeText& out, const IndexingDims& dims) {
  out.add("window_dims", dims.window_dims);
  out.add("collapsed_dims", dims.collapsed_dims);
  out.add("index_map", dims.index_map);
  out.add("index_vector_dim", concat(dims.index_vector_dim));
  out.add("operand_batching_dims", dims.operand_batching_dims);
  out.add("indices_batching_dims", dims.indices_batching_dims);
  out.add_flag("indices_are_sorted", dims.indices_are_sorted);
  out.add_flag("unique_indices", dims.unique_indices);
}

void add_convolution(AttributeText& out, const ConvolutionDims& dims) {
  out.add("input", joined({dims.input_batch, dims.input_feature}, dims.input_spatial));
  out.add("kernel",
          joined({dims.kernel_output_feature, dims.kernel_input_feature}, dims.kernel_spatial));
  out.add("output", joined({dims.output_batch, dims.output_feature}, dims.output_spatial));
  out.add("feature_group_count", dims.feature_group_count);
  out.add("batch_group_count", dims.batch_group_count);
}

std::string attribute_text(const Instruction& instruction) {
  const Attributes& a = instruction.attributes;
  const Opcode opcode = instruction.opcode;
  AttributeText out;
  if (opcode == Opcode::kGetTupleElement) out.add("index", concat(a.index));
  if (opcode == Opcode::kCompare) out.add("direction", concat(name_of(a.direction)));
  out.add_flag("total_order", a.total_order);
  add_geometry(out, a);
  if (opcode == Opcode::kGather || opcode == Opcode::kScatter) add_indexing(out, a.indexing);
  if (opcode == Opcode::kConvolution) add_convolution(out, a.convolution);
  out.add("exponent_bits", a.exponent_bits);
  out.add("mantissa_bits", a.mantissa_bits);
  out.add_flag("is_stable", a.is_stable);
  out.add("k", a.k);
  out.add_flag("largest", a.largest);
  out.add("fft_length", a.fft_lengths);
  out.add("kind", a.fusion_kind);
  out.add("custom_call_target", a.custom_call.target);
  out.add_flag("has_side_effect", a.custom_call.has_side_effect);
  out.add_list("calls", list(instruction.called, ", ",
                             [](const Computation* callee) { return callee->name; }));
  out.add_list("control-predecessors", references(instruction.control_predecessors));
  return out.text();
}

}  // namespace

std::string to_string(const Instruction& instruction) {
  std::string inside = references(instruction.operands());
  if (instruction.opcode == Opcode::kParameter) inside = concat(instruction.attributes.index);
  if (instruction.opcode == Opcode::kConstant) inside = literal_text(instruction);
  return concat(reference(instruction), " = ", instruction.shape.to_string(), ' ',
                name_of(instruction.opcode), instruction.attributes.unknown_opcode, '(', inside,
                ')', attribute_text(instruction));
}

std::string to_string(const Computation& computation) {
  std::string text = concat(computation.name, " {\n");
  const bool is_scheduled = !computation.schedule.empty();
  for (const Instruction* each : is_scheduled ? computation.schedule : computation.post_order()) {
    text += concat(each == computation.root() ? "  ROOT " : "  ", to_string(*each), '\n');
  }
  return text + "}\n";
}

std::string to_string(const Module& module) {
  std::string text = concat("HloModule ", module.name, '\n');
  for (const Computation* computation : module.post_order()) {
    text += concat(computation == module.entry() ? "\nENTRY " : "\n", to_string(*computation));
  }
  return text;
}

}  // namespace jaxe::hlo
