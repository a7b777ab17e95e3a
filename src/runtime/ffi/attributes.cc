#include "runtime/ffi/attributes.h"

namespace jaxe::runtime::ffi {
namespace {

using Kind = program::Attribute::Kind;

// XLA_FFI_AttrType.
int type_of(Kind kind) {
  return kind == Kind::kArray ? 1 : kind == Kind::kDictionary ? 2 : kind == Kind::kScalar ? 3 : 4;
}

}  // namespace

Attributes::Attributes(const program::Attribute& dictionary) {
  for (const program::Attribute& entry : dictionary.entries) {
    types_.push_back(type_of(entry.kind));
    names_.push_back(&texts_.emplace_back(ByteSpan{entry.name.data(), entry.name.size()}));
    values_.push_back(encode(entry));
  }
  list_ = {.size = std::ssize(types_),
           .types = types_.data(),
           .names = names_.data(),
           .values = values_.data()};
}

const void* Attributes::encode(const program::Attribute& attribute) {
  const auto dtype = static_cast<int>(attribute.dtype);
  const std::string& bytes = attribute.bytes;
  switch (attribute.kind) {
    case Kind::kScalar:
      return &scalars_.emplace_back(Scalar{dtype, bytes.data()});
    case Kind::kArray:
      return &arrays_.emplace_back(
          Array{dtype, bytes.size() / byte_width(attribute.dtype), bytes.data()});
    case Kind::kString:
      return &texts_.emplace_back(ByteSpan{bytes.data(), bytes.size()});
    default:
      return &dictionaries_.emplace_back(attribute).list();
  }
}

}  // namespace jaxe::runtime::ffi
