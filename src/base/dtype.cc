#include "base/dtype.h"

#include <array>

#include "base/error.h"

namespace jaxe {
namespace {

using enum DType;
using Kind = DTypeKind;

constexpr DTypeInfo kTable[] = {
    {kPred, "pred", Kind::kPred, 8},
    {kS1, "s1", Kind::kSigned, 1},
    {kS2, "s2", Kind::kSigned, 2},
    {kS4, "s4", Kind::kSigned, 4},
    {kS8, "s8", Kind::kSigned, 8},
    {kS16, "s16", Kind::kSigned, 16},
    {kS32, "s32", Kind::kSigned, 32},
    {kS64, "s64", Kind::kSigned, 64},
    {kU1, "u1", Kind::kUnsigned, 1},
    {kU2, "u2", Kind::kUnsigned, 2},
    {kU4, "u4", Kind::kUnsigned, 4},
    {kU8, "u8", Kind::kUnsigned, 8},
    {kU16, "u16", Kind::kUnsigned, 16},
    {kU32, "u32", Kind::kUnsigned, 32},
    {kU64, "u64", Kind::kUnsigned, 64},
    {kF16, "f16", Kind::kFloat, 16, 5, 10, 15, NonFinite::kIeee},
    {kBF16, "bf16", Kind::kFloat, 16, 8, 7, 127, NonFinite::kIeee},
    {kF32, "f32", Kind::kFloat, 32, 8, 23, 127, NonFinite::kIeee},
    {kF64, "f64", Kind::kFloat, 64, 11, 52, 1023, NonFinite::kIeee},
    {kF8E5M2, "f8e5m2", Kind::kFloat, 8, 5, 2, 15, NonFinite::kIeee},
    {kF8E4M3, "f8e4m3", Kind::kFloat, 8, 4, 3, 7, NonFinite::kIeee},
    {kF8E4M3FN, "f8e4m3fn", Kind::kFloat, 8, 4, 3, 7, NonFinite::kNanAllOnes},
    {kF8E4M3B11FNUZ, "f8e4m3b11fnuz", Kind::kFloat, 8, 4, 3, 11, NonFinite::kNanNegativeZero},
    {kF8E3M4, "f8e3m4", Kind::kFloat, 8, 3, 4, 3, NonFinite::kIeee},
    {kF8E5M2FNUZ, "f8e5m2fnuz", Kind::kFloat, 8, 5, 2, 16, NonFinite::kNanNegativeZero},
    {kF8E4M3FNUZ, "f8e4m3fnuz", Kind::kFloat, 8, 4, 3, 8, NonFinite::kNanNegativeZero},
    {kF8E5M3FNU, "f8e5m3fnu", Kind::kFloat, 8, 5, 3, 15, NonFinite::kNanAllOnes},
    {kF8E8M0FNU, "f8e8m0fnu", Kind::kFloat, 8, 8, 0, 127, NonFinite::kNanAllOnes},
    {kF6E3M2FN, "f6e3m2fn", Kind::kFloat, 6, 3, 2, 3, NonFinite::kNone},
    {kF6E2M3FN, "f6e2m3fn", Kind::kFloat, 6, 2, 3, 1, NonFinite::kNone},
    {kF4E2M1FN, "f4e2m1fn", Kind::kFloat, 4, 2, 1, 1, NonFinite::kNone},
    {kC64, "c64", Kind::kComplex, 64},
    {kC128, "c128", Kind::kComplex, 128},
    {kTuple, "tuple", Kind::kOther, 0},
    {kToken, "token", Kind::kOther, 0},
};

constexpr auto kByValue = [] {
  std::array<const DTypeInfo*, 64> rows{};
  for (const DTypeInfo& row : kTable) rows.at(static_cast<size_t>(row.dtype)) = &row;
  return rows;
}();

}  // namespace

std::span<const DTypeInfo> all_dtypes() { return kTable; }

const DTypeInfo& info(DType dtype) { return *kByValue[static_cast<size_t>(dtype)]; }

std::optional<DType> dtype_from_primitive_type(int64_t value) {
  if (value < 0 || value >= std::ssize(kByValue) || kByValue[value] == nullptr) return std::nullopt;
  return kByValue[value]->dtype;
}

DType component_type(DType dtype) {
  if (dtype == kC64) return kF32;
  return dtype == kC128 ? kF64 : dtype;
}

DType integer_type(int bits, bool is_signed) {
  for (const DTypeInfo& row : kTable) {
    if (row.bits == bits && row.kind == (is_signed ? Kind::kSigned : Kind::kUnsigned)) {
      return row.dtype;
    }
  }
  internal("no integer type has ", bits, " bits");
}

}  // namespace jaxe
