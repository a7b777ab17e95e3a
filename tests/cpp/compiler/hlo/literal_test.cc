#include "compiler/hlo/literal.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/hlo/combiners.h"

namespace jaxe::hlo {
namespace {

TEST(Literal, EveryNarrowFloatSurvivesDecodingAndEncoding) {
  for (const DTypeInfo& type : all_dtypes()) {
    if (type.kind != DTypeKind::kFloat || type.bits > 16) continue;
    for (uint64_t bits = 0; bits < uint64_t{1} << type.bits; ++bits) {
      const double value = decode_real(type.dtype, bits);
      const uint64_t again = encode_float(type.dtype, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(decode_real(type.dtype, again)) : again == bits)
          << type.name << ' ' << bits;
    }
  }
}

TEST(Literal, RoundsToNearestEvenAndOverflowsAsTheFormatCan) {
  const auto rounded = [](DType dtype, double value) {
    return decode_real(dtype, encode_float(dtype, value));
  };
  EXPECT_EQ(rounded(DType::kF16, 2049), 2048);
  EXPECT_EQ(rounded(DType::kF16, 2051), 2052);
  EXPECT_EQ(rounded(DType::kF16, 65519), 65504);
  EXPECT_EQ(rounded(DType::kF16, 65520), INFINITY);
  EXPECT_EQ(rounded(DType::kF16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(rounded(DType::kF8E4M3FN, 464), 448);
  EXPECT_TRUE(std::isnan(rounded(DType::kF8E4M3FN, 465)));
  EXPECT_EQ(rounded(DType::kF4E2M1FN, -100), -6);
  EXPECT_EQ(encode_float(DType::kF8E5M2FNUZ, -0.0), 0U);
  EXPECT_EQ(encode_float(DType::kF8E5M3FNU, -0.0), 0U);
  EXPECT_TRUE(std::isnan(rounded(DType::kF8E5M3FNU, -1e-30)));
}

TEST(Literal, NarrowIntegersKeepOnlyTheirOwnBits) {
  EXPECT_EQ(scalar_literal(DType::kS4, -2), "\x0e");
  EXPECT_EQ(decode_integer(DType::kS4, read_bits("\xfe", DType::kS4, 0)), -2);
  EXPECT_EQ(decode_integer(DType::kU4, read_bits("\xfe", DType::kU4, 0)), 14);
}

TEST(Literal, StridesMayReverseAndTranspose) {
  EXPECT_EQ(strided_literal("abcdef", Shape::array(DType::kU8, {3, 2}), 2, {-1, 3}), "cfbead");
}

TEST(Combiners, IdentitiesAreTheExtremesOfTheirTypes) {
  EXPECT_EQ(identity_of(Opcode::kMaximum, DType::kS8), "\x80");
  EXPECT_EQ(identity_of(Opcode::kMinimum, DType::kS4), "\x07");
  EXPECT_EQ(identity_of(Opcode::kMinimum, DType::kU16), "\xff\xff");
  EXPECT_EQ(identity_of(Opcode::kAnd, DType::kPred), "\x01");
  EXPECT_EQ(identity_of(Opcode::kAdd, DType::kF32), scalar_literal(DType::kF32, -0.0));
  EXPECT_EQ(identity_of(Opcode::kMaximum, DType::kF8E4M3FN), std::nullopt);
  EXPECT_EQ(identity_of(Opcode::kSubtract, DType::kS32), std::nullopt);
}

}  // namespace
}  // namespace jaxe::hlo
