#include <algorithm>

#include "base/check_shape.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/proto/proto_fields.h"
#include "compiler/hlo/proto/schema.h"

namespace jaxe::hlo {
namespace {

Dims row_major_layout(int64_t rank) {
  Dims layout = iota_dims(rank);
  std::reverse(layout.begin(), layout.end());
  return layout;
}

void bind_layout(Codec& codec, Shape& shape) {
  const Dims row_major = row_major_layout(shape.rank());
  Dims layout = shape.minor_to_major;
  if (!codec.is_reading() && layout.empty()) layout = row_major;
  codec.message(field::ShapeProto::kLayout,
                [&](Codec& inner) { inner.bind(field::LayoutProto::kMinorToMajor, layout); });
  if (!codec.is_reading() || layout.empty() || layout == row_major) return;
  if (!std::is_permutation(layout.begin(), layout.end(), row_major.begin(), row_major.end())) {
    invalid("{", join(layout, ","), "} is not a layout for ", shape.to_string());
  }
  shape.minor_to_major = std::move(layout);
}

struct LiteralField {
  DType dtype;
  int number;
  bool holds_varints = false;  // the others hold the elements in our own memory format
};

const LiteralField& literal_field(DType dtype) {
  using F = field::LiteralProto;
  using enum DType;
  static const std::vector<LiteralField> table = {{kPred, F::kPreds, true},
                                                  {kS32, F::kS32s, true},
                                                  {kS64, F::kS64s, true},
                                                  {kU32, F::kU32s, true},
                                                  {kU64, F::kU64s, true},
                                                  {kS1, F::kS1s},
                                                  {kS2, F::kS2s},
                                                  {kS4, F::kS4s},
                                                  {kS8, F::kS8s},
                                                  {kS16, F::kS16s},
                                                  {kU1, F::kU1s},
                                                  {kU2, F::kU2s},
                                                  {kU4, F::kU4s},
                                                  {kU8, F::kU8s},
                                                  {kU16, F::kU16s},
                                                  {kF16, F::kF16s},
                                                  {kBF16, F::kBf16s},
                                                  {kF32, F::kF32s},
                                                  {kF64, F::kF64s},
                                                  {kC64, F::kC64s},
                                                  {kC128, F::kC128s},
                                                  {kF8E5M2, F::kF8e5m2s},
                                                  {kF8E4M3, F::kF8e4m3s},
                                                  {kF8E4M3FN, F::kF8e4m3fns},
                                                  {kF8E4M3B11FNUZ, F::kF8e4m3b11fnuzs},
                                                  {kF8E3M4, F::kF8e3m4s},
                                                  {kF8E5M2FNUZ, F::kF8e5m2fnuzs},
                                                  {kF8E4M3FNUZ, F::kF8e4m3fnuzs},
                                                  {kF8E5M3FNU, F::kF8e5m3fnus},
                                                  {kF8E8M0FNU, F::kF8e8m0fnus},
                                                  {kF6E3M2FN, F::kF6e3m2fns},
                                                  {kF6E2M3FN, F::kF6e2m3fns},
                                                  {kF4E2M1FN, F::kF4e2m1fns}};
  for (const LiteralField& row : table) {
    if (row.dtype == dtype) return row;
  }
  invalid("a constant cannot have the type ", name_of(dtype));
}

std::string read_elements(Codec& codec, const Shape& shape) {
  const LiteralField& where = literal_field(shape.dtype);
  std::string literal;
  if (where.holds_varints) {
    Dims values;
    codec.bind(where.number, values);
    for (const int64_t value : values) {
      append_bits(literal, shape.dtype, shape.dtype == DType::kPred ? value != 0 : value);
    }
  } else {
    for (const wire::Field& part : codec.take(where.number)) literal += part.fixed_bytes();
  }
  if (std::ssize(literal) != shape.byte_size()) {
    invalid("a constant of shape ", shape.to_string(), " has ", literal.size(), " bytes");
  }
  if (bit_width(shape.dtype) < 8) {
    for (char& byte : literal) byte = static_cast<char>(byte & ((1 << bit_width(shape.dtype)) - 1));
  }
  if (shape.minor_to_major.empty()) return literal;
  Dims strides(shape.rank());
  int64_t stride = 1;
  for (const int64_t dim : shape.minor_to_major) {
    strides[dim] = stride;
    stride *= shape.dims[dim];
  }
  return strided_literal(literal, shape, 0, strides);
}

void write_elements(Codec& codec, const Shape& shape, std::string& literal) {
  const LiteralField& where = literal_field(shape.dtype);
  if (!where.holds_varints) {
    codec.bind(where.number, literal);
    return;
  }
  Dims values(shape.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = decode_integer(shape.dtype, read_bits(literal, shape.dtype, i));
  }
  codec.bind(where.number, values);
}

}  // namespace

void bind_shape(Codec& codec, Shape& shape) {
  using F = field::ShapeProto;
  auto type = static_cast<int64_t>(shape.dtype);
  codec.bind(F::kElementType, type);
  codec.bind(F::kDimensions, shape.dims);
  codec.messages(F::kTupleShapes, shape.elements, bind_shape);
  if (codec.is_reading()) {
    const std::optional<DType> dtype = dtype_from_primitive_type(type);
    if (!dtype) unimplemented("XLA's element type number ", type, " is not supported");
    shape.dtype = *dtype;
    Dims dynamic;
    codec.bind(F::kIsDynamicDimension, dynamic);
    if (contains(dynamic, 1)) unimplemented("dynamic sizes are not supported: ", shape.to_string());
    check_shape(shape);
  }
  if (shape.is_array()) bind_layout(codec, shape);
}

void bind_literal(Codec& codec, const Shape& shape, std::vector<std::string>& leaves) {
  using F = field::LiteralProto;
  // The elements lie in the order of the literal's own layout.
  Shape stored = codec.is_reading() ? Shape() : Shape::array(shape.dtype, shape.dims);
  codec.message(F::kShape, [&](Codec& inner) { bind_shape(inner, stored); });
  if (stored != shape) {
    invalid("a constant of shape ", shape.to_string(), " holds a ", stored.to_string());
  }
  if (!codec.is_reading()) {
    write_elements(codec, shape, leaves.front());
  } else if (shape.is_tuple()) {
    const std::vector<wire::Field> parts = codec.take(F::kTupleLiterals);
    if (parts.size() != shape.elements.size()) invalid("a tuple constant lacks elements");
    for (size_t i = 0; i < parts.size(); ++i) {
      Codec inner(parts[i].bytes());
      bind_literal(inner, shape.elements[i], leaves);
    }
  } else {
    leaves.push_back(read_elements(codec, stored));
  }
}

void bind_metadata(Codec& instruction_codec, Metadata& metadata) {
  instruction_codec.message(field::HloInstructionProto::kMetadata, [&](Codec& codec) {
    using F = field::OpMetadata;
    codec.bind(F::kOpName, metadata.op_name);
    codec.bind(F::kSourceFile, metadata.source_file);
    codec.bind(F::kSourceLine, metadata.source_line);
    codec.bind(F::kStackFrameId, metadata.stack_frame);
    codec.rest(metadata.unread);
  });
  instruction_codec.message(field::HloInstructionProto::kFrontendAttributes, [&](Codec& codec) {
    codec.messages(field::FrontendAttributes::kMap, metadata.frontend_attributes,
                   [](Codec& entry, auto& pair) {
                     entry.bind(field::MapEntry::kKey, pair.first);
                     entry.bind(field::MapEntry::kValue, pair.second);
                   });
  });
}

}  // namespace jaxe::hlo
