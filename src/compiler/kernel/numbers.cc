#include "compiler/kernel/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/float_formats.h"

namespace jaxe::kernel {
namespace {

bool is_narrow_float(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32; }

// The kernel scalar that holds the type in memory.
DType storage_type(DType dtype) {
  if (dtype == DType::kPred) return DType::kU8;
  if (!is_integer(dtype) && !is_narrow_float(dtype)) return component_type(dtype);
  return integer_type(std::max(bit_width(dtype), 8), is_signed(dtype));
}

// How many of those one element takes.
int64_t storage_count(DType dtype) { return is_complex(dtype) ? 2 : 1; }

// Drops the bits of a byte that the type does not have.
Value wrap(Value value, DType dtype) {
  const int spare = 8 - bit_width(dtype);
  if (spare <= 0) return value;
  return bitcast(as_unsigned(value) << spare, value.scalar()) >> spare;
}

Value saturate(Value real, DType dtype) {
  const int magnitude_bits = bit_width(dtype) - (is_signed(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  const Value too_large = real >= limit;
  const Value above_least = real > (is_signed(dtype) ? -limit : 0.0);
  const Value fitting =
      convert(select(above_least & ~too_large, real, like(real, 0)), storage_type(dtype));
  const uint64_t most = magnitude_bits == 0 ? 0 : ~uint64_t{0} >> (64 - magnitude_bits);
  const Value result = select(too_large, most, fitting);
  return is_signed(dtype) ? select(real <= -limit, ~most, result) : result;
}

Value convert_real(Value value, DType from, DType to) {
  if (from == to) return value;
  if (is_narrow_float(from)) value = decode_float(value, from);
  if (to == DType::kPred) return convert(value, to);
  if (is_integer(to)) {
    return is_float(from) ? saturate(value, to) : wrap(convert(value, storage_type(to)), to);
  }
  // From the top of a word, which spares the shifts of bytes that a CPU lacks.
  if (to == DType::kF32 && is_signed(from) && bit_width(from) < 8 &&
      !before_narrowing(value).is_set()) {
    const int spare = 32 - bit_width(from);
    return convert(as_signed(convert(as_unsigned(value), DType::kU32) << spare), to) *
           std::ldexp(1.0, -spare);
  }
  if (!is_narrow_float(to)) return convert(value, to);
  return encode_float(from == DType::kF64 ? round_to_odd_f32(value) : convert(value, DType::kF32),
                      to);
}

Value from_storage(Value stored, DType dtype) {
  return dtype == DType::kPred ? stored != 0 : wrap(stored, dtype);
}

Value to_storage(Value value, DType dtype) {
  if (dtype == DType::kPred) return convert(value, DType::kU8);
  return bit_width(dtype) < 8 ? value & ((1 << bit_width(dtype)) - 1) : value;
}

using Access = Value (*)(Builder&, const Buffer&, const Index&);

Number access_element(Access access, Builder& builder, const Array& array, const Index& position) {
  const Index first = (position - array.origin) * storage_count(array.dtype);
  Number number{array.dtype, from_storage(access(builder, array.buffer, first), array.dtype)};
  if (is_complex(array.dtype)) number.imaginary = access(builder, array.buffer, first + 1);
  return number;
}

}  // namespace

DType arithmetic_type(DType dtype) {
  if (is_narrow_float(dtype)) return DType::kF32;
  return is_integer(dtype) ? storage_type(dtype) : dtype;
}

Number constant_number(Builder& builder, DType dtype, std::string_view bytes) {
  const DType scalar = storage_type(dtype);
  const auto part = [&](int64_t i) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + i * byte_width(scalar), byte_width(scalar));
    return from_storage(builder.constant_from_bits(scalar, bits), dtype);
  };
  return {dtype, part(0), is_complex(dtype) ? part(1) : Value()};
}

Number zero(Builder& builder, DType dtype) {
  return constant_number(builder, dtype, std::string(byte_width(dtype), '\0'));
}

Number convert(const Number& number, DType dtype) {
  const DType from = component_type(number.dtype);
  const DType to = component_type(dtype);
  Number result{dtype, convert_real(number.value, from, to)};
  if (is_complex(dtype)) {
    result.imaginary =
        number.imaginary.is_set() ? convert(number.imaginary, to) : like(result.value, 0);
  } else if (dtype == DType::kPred && number.imaginary.is_set()) {
    result.value = result.value | (number.imaginary != 0);
  }
  return result;
}

DType bits_type(DType dtype) { return integer_type(std::max(bit_width(dtype), 8), false); }

Value to_bits(const Number& number) { return as_unsigned(to_storage(number.value, number.dtype)); }

Number from_bits(DType dtype, Value bits) {
  return {dtype, from_storage(bitcast(bits, storage_type(dtype)), dtype)};
}

Number from_field(DType dtype, Value word, Value offset) {
  const int bits = bit_width(dtype);
  if (bits >= 8 || bit_width(word.scalar()) > 32)
    return from_bits(dtype, convert(word >> convert(offset, word.scalar()), bits_type(dtype)));
  // In words throughout, so that a conversion of the result need not pass through bytes.
  word = convert(word, DType::kU32);
  offset = convert(offset, DType::kU32);
  const std::optional<int64_t> known = offset.constant_bits();
  const Value above = known ? like(word, 32 - bits - *known) : 32 - bits - offset;
  const Value field = is_signed(dtype) ? as_signed(word << above) >> (32 - bits)
                                       : as_signed(word >> offset) & ((1 << bits) - 1);
  return {dtype, convert(field, storage_type(dtype))};
}

Value total_order_key(const Number& number) {
  Value bits = to_bits(number);
  const int width = bit_width(bits.scalar());
  const DTypeInfo& format = info(number.dtype);
  if (!has_sign_bit(format)) return as_signed(bits ^ 0x80);
  if (format.non_finite == NonFinite::kNanNegativeZero) {
    // The NaN comes first, and the negative numbers move up into the place of -0.
    bits = select(bits == 0x80, 0xff, select(bits > 0x80, bits - 1, bits));
  }
  bits = bits << (width - format.bits);
  return as_signed(bits ^ (as_unsigned(as_signed(bits) >> (width - 1)) >> 1));
}

Number select(Value condition, const Number& if_true, const Number& if_false) {
  Number result{if_true.dtype, select(condition, if_true.value, if_false.value)};
  if (is_complex(result.dtype))
    result.imaginary = select(condition, if_true.imaginary, if_false.imaginary);
  return result;
}

Numbers select(Value condition, const Numbers& if_true, const Numbers& if_false) {
  Numbers result;
  for (size_t i = 0; i < if_true.size(); ++i)
    result.push_back(select(condition, if_true[i], if_false[i]));
  return result;
}

Number map_parts(const Number& number, const std::function<Value(Value)>& function) {
  Number result{number.dtype, function(number.value)};
  if (is_complex(number.dtype)) result.imaginary = function(number.imaginary);
  return result;
}

Numbers map_parts(const Numbers& numbers, const std::function<Value(Value)>& function) {
  Numbers result;
  for (const Number& number : numbers) result.push_back(map_parts(number, function));
  return result;
}

int widest(const Numbers& numbers) {
  int lanes = 1;
  map_parts(numbers, [&](Value part) {
    lanes = std::max(lanes, part.lanes());
    return part;
  });
  return lanes;
}

NumberVariables::NumberVariables(const Numbers& initial, int lanes) : models_(initial) {
  map_parts(initial, [&](Value part) {
    parts_.emplace_back(part, lanes);
    return part;
  });
}

Numbers NumberVariables::get() const {
  size_t next = 0;
  return map_parts(models_, [&](Value) { return parts_[next++].get(); });
}

void NumberVariables::set(const Numbers& numbers) const {
  size_t next = 0;
  map_parts(numbers, [&](Value part) {
    parts_[next++].set(part);
    return part;
  });
}

Array Array::parameter(Builder& builder, DType dtype, int64_t count) {
  return {dtype, builder.parameter(storage_type(dtype), count * storage_count(dtype))};
}

Array Array::allocate(Builder& builder, DType dtype, int64_t count, Space space) {
  return {dtype, builder.allocate(storage_type(dtype), count * storage_count(dtype), space)};
}

Number Array::read(Builder& builder, const Index& position) const {
  return access_element(kernel::read, builder, *this, position);
}

Number Array::load(Builder& builder, const Index& position) const {
  return access_element(kernel::load, builder, *this, position);
}

void Array::store(const Index& position, const Number& number, const Tail& tail) const {
  store_interleaved(position, {number}, tail);
}

void Array::store_interleaved(const Index& position, const Numbers& numbers,
                              const Tail& tail) const {
  std::vector<Value> parts;
  map_parts(numbers, [&](Value part) { return parts.emplace_back(to_storage(part, dtype)); });
  const Index first = (position - origin) * storage_count(dtype);
  if (parts.size() == 1) return kernel::store(buffer, first, parts[0], tail);
  kernel::store_interleaved(buffer, first, parts, tail);
}

std::vector<Array> local_arrays(Builder& builder, const Numbers& models, int64_t count) {
  std::vector<Array> arrays;
  for (const Number& model : models)
    arrays.push_back(Array::allocate(builder, model.dtype, count, Space::kLocal));
  return arrays;
}

Numbers load_all(Builder& builder, const std::vector<Array>& arrays, const Index& position) {
  Numbers numbers;
  for (const Array& array : arrays) numbers.push_back(array.load(builder, position));
  return numbers;
}

void store_all(const std::vector<Array>& arrays, const Index& position, const Numbers& numbers,
               const Tail& tail) {
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i].store(position, numbers[i], tail);
}

}  // namespace jaxe::kernel
