// Loads and stores at symbolic positions. A position that varies by lane becomes the cheapest
// access that fits it: one vector, a few vectors and a shuffle, or a gather.
//
// A load never leaves its buffer, whatever the position: lanes outside get unspecified values. So
// padding and the tails of loops need no masked loads, and compute with harmless garbage.
#pragma once

#include <span>

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

// The lanes of a vector that are real. The others are past the end of the loop.
struct Tail {
  int lanes = 1;
  Value is_short;       // a scalar; unset if no vector of the loop is short
  int short_count = 0;  // how many lanes are real in a short vector

  // A pred that is true in the real lanes.
  Value mask(Builder& builder) const;
};

// For memory that does not change within the enclosing scope, so that loads can be shared.
Value read(Builder& builder, const Buffer& buffer, const Index& position);
Value load(Builder& builder, const Buffer& buffer, const Index& position);

// The position must be inside the buffer, and differ, in all real lanes.
void store(const Buffer& buffer, const Index& position, Value value, const Tail& tail = {});
// Stores values[i] at position + i.
void store_interleaved(const Buffer& buffer, const Index& position, std::span<const Value> values,
                       const Tail& tail);

// For Builder::invoke: a pointer to `scalar`s, or to the buffer's own, where the callee touches
// `count` of the buffer's elements.
Value address(Builder& builder, const Buffer& buffer, const Index& position, int64_t count = 1,
              std::optional<DType> scalar = {});
// A pointer to the buffer's start if the scalar condition holds, and else `other`.
Value address_if(Value condition, const Buffer& buffer, Value other);
// The bytes at a position, which is aligned for the type's scalar, as a value of another type.
Value load_as(Builder& builder, const Buffer& buffer, const Index& position, Type type);

enum class Atomic : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange };
// On a 32-bit integer in global or local memory. Returns the old value.
Value atomic(Atomic operation, const Buffer& buffer, const Index& position, Value value);

}  // namespace jaxe::kernel
