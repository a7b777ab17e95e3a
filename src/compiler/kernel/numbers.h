// How every element type lives in kernel values, and conversion between any two.
//
// A float narrower than f32 is held as its bits, so moving it changes nothing, and arithmetic goes
// through f32. An integer narrower than a byte is held extended to a byte. A complex number is two
// values.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/kernel/builder.h"
#include "compiler/kernel/memory.h"

namespace jaxe::kernel {

struct Number {
  DType dtype = DType::kPred;
  Value value;      // the real part of a complex number
  Value imaginary;  // unset unless complex
};

using Numbers = std::vector<Number>;

// The type that arithmetic on this one is done in.
DType arithmetic_type(DType dtype);

// From an element's bytes in memory.
Number constant_number(Builder& builder, DType dtype, std::string_view bytes);
Number zero(Builder& builder, DType dtype);

// Floats round to nearest even. Floats saturate when they become integers, and NaN gives zero.
Number convert(const Number& number, DType dtype);
// Between a real number and the unsigned integer, at least a byte wide, that has its bits.
DType bits_type(DType dtype);
Value to_bits(const Number& number);
Number from_bits(DType dtype, Value bits);
// From the bits of a wider integer that start at `offset`.
Number from_field(DType dtype, Value word, Value offset);
// A signed integer that orders floats as IEEE's totalOrder does.
Value total_order_key(const Number& number);

Number select(Value condition, const Number& if_true, const Number& if_false);
Numbers select(Value condition, const Numbers& if_true, const Numbers& if_false);
// Applies a function to the value, and to the imaginary part if there is one.
Number map_parts(const Number& number, const std::function<Value(Value)>& function);
Numbers map_parts(const Numbers& numbers, const std::function<Value(Value)>& function);
int widest(const Numbers& numbers);

// Mutable private numbers.
class NumberVariables {
 public:
  NumberVariables(const Numbers& initial, int lanes);
  Numbers get() const;
  void set(const Numbers& numbers) const;

 private:
  Numbers models_;
  std::vector<Variable> parts_;
};

// Elements in a buffer, which holds those from position `origin` on.
struct Array {
  DType dtype = DType::kPred;
  Buffer buffer;
  Index origin;

  static Array parameter(Builder& builder, DType dtype, int64_t count);
  static Array allocate(Builder& builder, DType dtype, int64_t count,
                        Space space = Space::kPrivate);

  // As in compiler/kernel/memory.h.
  Number read(Builder& builder, const Index& position) const;
  Number load(Builder& builder, const Index& position) const;
  void store(const Index& position, const Number& number, const Tail& tail = {}) const;
  // Stores numbers[i] at position + i.
  void store_interleaved(const Index& position, const Numbers& numbers, const Tail& tail) const;
};

// Work-items exchange numbers through these, one array for each.
std::vector<Array> local_arrays(Builder& builder, const Numbers& models, int64_t count);
// Of several arrays at one position.
Numbers load_all(Builder& builder, const std::vector<Array>& arrays, const Index& position);
void store_all(const std::vector<Array>& arrays, const Index& position, const Numbers& numbers,
               const Tail& tail = {});

}  // namespace jaxe::kernel
