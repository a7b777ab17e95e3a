// Counter-based random bits (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011),
// with counters and outputs arranged as XLA arranges them, so that the bits are the same.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "compiler/passes/expand/expanders.h"
#include "program/program.h"

namespace jaxe::passes {
namespace {

using Pair = std::array<Value, 2>;

struct Generated {
  Value bits;
  Value state;
};

Pair split_words(Value wide) {
  return {convert(wide, DType::kU32), convert(wide >> 32, DType::kU32)};
}

Value join_words(Value low, Value high) {
  return convert(low, DType::kU64) | (convert(high, DType::kU64) << 32);
}

Value word_at(Value state, int64_t i) { return reshape(slice_in_dim(state, 0, i, i + 1), {}); }

// The arrays side by side along a new dimension.
Value stack(Values arrays, int64_t dim) {
  Dims dims = arrays.front().dims();
  dims.insert(dims.begin() + dim, 1);
  for (Value& array : arrays) array = reshape(array, dims);
  return concatenate(arrays, dim);
}

Pair three_fry(Pair x, const Pair& key) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  constexpr int kRounds = 20;
  const std::array keys = {key[0], key[1], key[0] ^ key[1] ^ kParity};
  const auto inject = [&](int count) {
    x = {x[0] + keys[count % 3], x[1] + (keys[(count + 1) % 3] + count)};
  };
  inject(0);
  for (int round = 0; round < kRounds; ++round) {
    const int distance = kRotations[round % kRotations.size()];
    x[0] = x[0] + x[1];
    x[1] = x[0] ^ ((x[1] << distance) | (x[1] >> (32 - distance)));
    if (round % 4 == 3) inject(round / 4 + 1);
  }
  return x;
}

// Each counter gives two words. For narrow types they are neighbours along the first dimension of
// even size, or else along the largest.
Generated generate_three_fry(Value state, Dims dims, bool is_wide) {
  const Dims wanted = dims;
  if (dims.empty()) dims = {1};
  auto split = std::find_if(dims.begin(), dims.end(), [](int64_t size) { return size % 2 == 0; });
  if (split == dims.end()) split = std::max_element(dims.begin(), dims.end());
  const int64_t dim = split - dims.begin();
  const int64_t size = *split;
  if (!is_wide) *split = ceil_div(size, 2);
  const Value key = word_at(state, 0);
  const Value first = word_at(state, 1);
  const Value counters = reshape(first + iota(state, DType::kU64, {product(dims)}, 0), dims);
  const Pair words = three_fry(split_words(counters), split_words(key));
  const Value next = stack({key, first + static_cast<double>(product(dims))}, 0);
  if (is_wide) return {reshape(join_words(words[0], words[1]), wanted), next};
  *split *= 2;
  const Value both = reshape(stack({words[0], words[1]}, dim + 1), dims);
  return {reshape(slice_in_dim(both, dim, 0, size), wanted), next};
}

Values philox(Values x, Pair key) {
  constexpr std::array<uint32_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};
  constexpr int kRounds = 10;
  for (int round = 0; round < kRounds; ++round) {
    const Pair first = split_words(convert(x[0], DType::kU64) * kMultipliers[0]);
    const Pair second = split_words(convert(x[2], DType::kU64) * kMultipliers[1]);
    x = {second[1] ^ x[1] ^ key[0], second[0], first[1] ^ x[3] ^ key[1], first[0]};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  return x;
}

Pair add_with_carry(const Pair& counter, Value amount) {
  const Value low = counter[0] + amount;
  return {low, counter[1] + convert(compare(Direction::kLt, low, counter[0]), DType::kU64)};
}

// In a state of two words the key is also the counter's high half.
Generated generate_philox(Value state, const Dims& dims, bool is_wide) {
  const Value key = word_at(state, 0);
  const bool has_own_high_half = state.size(0) > 2;
  const Pair first = {word_at(state, 1), has_own_high_half ? word_at(state, 2) : key};
  const int64_t per_counter = is_wide ? 2 : 4;
  const int64_t count = ceil_div(product(dims), per_counter);
  const Pair counters = add_with_carry(first, iota(state, DType::kU64, {count}, 0));
  const Pair low = split_words(counters[0]);
  const Pair high = split_words(counters[1]);
  Values words = philox({low[0], low[1], high[0], high[1]}, split_words(key));
  if (is_wide) words = {join_words(words[0], words[1]), join_words(words[2], words[3])};
  const Value all = reshape(stack(words, 1), {count * per_counter});
  const Pair last = add_with_carry(first, scalar(state, DType::kU64, static_cast<double>(count)));
  return {reshape(slice_in_dim(all, 0, 0, product(dims)), dims),
          stack(has_own_high_half ? Values{key, last[0], last[1]} : Values{key, last[0]}, 0)};
}

// From zero up to but not including one, in steps that a significand of `digits` bits can hold.
Value unit_interval(Value bits, int digits, DType dtype) {
  return convert(bits >> (bit_width(bits.dtype()) - digits), dtype) * std::ldexp(1.0, -digits);
}

Value uniform_integers(Value bits, Value low, Value high) {
  const Value range = convert(high, DType::kU64) - convert(low, DType::kU64);
  return convert(convert(low, DType::kU64) + hlo::elementwise(Opcode::kRemainder, {bits, range}),
                 low.dtype());
}

Value uniform_floats(Value bits, Value low, Value high, DType working) {
  const Value start = convert(low, working);
  const Value unit = unit_interval(bits, info(low.dtype()).mantissa_bits + 1, working);
  const Value drawn = convert(start + unit * (convert(high, working) - start), low.dtype());
  // Rounding can reach the upper bound, which is excluded.
  return select(compare(Direction::kLt, drawn, high), drawn, low);
}

// The Box-Muller transform, of two sets of bits along the first dimension.
Value normal_floats(Value bits, Value mean, Value deviation, DType working) {
  const Value unit = unit_interval(bits, info(working).mantissa_bits + 1, working);
  const Value logarithm = hlo::elementwise(Opcode::kLog, {1 - slice_in_dim(unit, 0, 0, 1)});
  const Value radius = hlo::elementwise(Opcode::kSqrt, {-2 * logarithm});
  const Value angle = 2 * std::numbers::pi * slice_in_dim(unit, 0, 1, 2);
  const Value standard = radius * hlo::elementwise(Opcode::kCos, {angle});
  return convert(convert(mean, working) + convert(deviation, working) * standard, mean.dtype());
}

}  // namespace

Value expand_rng_bit_generator(Instruction& instruction) {
  const Value state = operand_of(instruction, 0);
  const Shape& shape = instruction.shape.elements[1];
  const int width = bit_width(shape.dtype);
  const Generated made = instruction.attributes.random_algorithm == hlo::RandomAlgorithm::kThreeFry
                             ? generate_three_fry(state, shape.dims, width == 64)
                             : generate_philox(state, shape.dims, width == 64);
  const Value bits = bitcast_convert(convert(made.bits, integer_type(width, false)), shape.dtype);
  return hlo::tuple(state, {made.state, bits});
}

// Rounds away from zero when the random bits, read as a fraction, are below what would be cut off.
Value expand_stochastic_convert(Instruction& instruction) {
  if (!is_integer(instruction.shape.dtype))
    unimplemented("jaxe does not support ", describe(instruction));
  const Value given = operand_of(instruction, 0);
  const Value random = operand_of(instruction, 1);
  const Value x = convert(given, given.dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  const Value size = hlo::elementwise(Opcode::kAbs, {x});
  const Value whole = hlo::elementwise(Opcode::kFloor, {size});
  const Value cut_off =
      convert((size - whole) * std::ldexp(1.0, bit_width(random.dtype())), random.dtype());
  const Value rounded = whole + convert(compare(Direction::kLt, random, cut_off), x.dtype());
  return convert(select(compare(Direction::kLt, x, 0), -rounded, rounded), instruction.shape.dtype);
}

Value expand_rng(Instruction& instruction) {
  const Value a = operand_of(instruction, 0);
  const Value b = operand_of(instruction, 1);
  const Shape& shape = instruction.shape;
  const hlo::CustomCall fresh = {std::string(program::kFreshSeedTarget), hlo::CustomCall::kTypedFfi,
                                 true};
  const Value seed =
      build(a, Opcode::kCustomCall, {}, {.custom_call = fresh}, Shape::array(DType::kU64, {2}));
  // Seeds may differ by as little as one, so neither word can serve as the low half of a counter.
  const Value state = stack({word_at(seed, 0), scalar(seed, DType::kU64, 0), word_at(seed, 1)}, 0);
  const DType working = shape.dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  const bool is_wide = working == DType::kF64 || !is_float(shape.dtype);
  if (instruction.attributes.distribution == hlo::Distribution::kNormal) {
    const Value bits = generate_philox(state, joined({2}, shape.dims), is_wide).bits;
    return reshape(normal_floats(bits, a, b, working), shape.dims);
  }
  const Value bits = generate_philox(state, shape.dims, is_wide).bits;
  return is_float(shape.dtype) ? uniform_floats(bits, a, b, working) : uniform_integers(bits, a, b);
}

}  // namespace jaxe::passes
