// A custom call's attributes in the form that handlers read. It points into the program.
#pragma once

#include <list>
#include <vector>

#include "program/program.h"
#include "runtime/ffi/abi.h"

namespace jaxe::runtime::ffi {

class Attributes {
 public:
  explicit Attributes(const program::Attribute& dictionary);
  Attributes(const Attributes&) = delete;

  const AttributeList& list() const { return list_; }

 private:
  struct Scalar {
    int dtype;
    const void* value;
  };

  struct Array {
    int dtype;
    size_t size;
    const void* data;
  };

  const void* encode(const program::Attribute& attribute);

  AttributeList list_;
  std::vector<int> types_;
  std::vector<const ByteSpan*> names_;
  std::vector<const void*> values_;
  std::list<ByteSpan> texts_;
  std::list<Scalar> scalars_;
  std::list<Array> arrays_;
  std::list<Attributes> dictionaries_;
};

}  // namespace jaxe::runtime::ffi
