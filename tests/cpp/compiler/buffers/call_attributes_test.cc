#include "compiler/buffers/call_attributes.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"

namespace jaxe::compiler {
namespace {

using Kind = program::Attribute::Kind;

template <typename Element>
void expect_value(const std::string& text, Kind kind, DType dtype,
                  const std::vector<Element>& elements) {
  SCOPED_TRACE(text);
  const program::Attribute value = parse_call_attributes("{x = " + text + "}").entries.at(0);
  EXPECT_EQ(value.kind, kind);
  EXPECT_EQ(value.dtype, dtype);
  EXPECT_EQ(value.bytes, std::string(reinterpret_cast<const char*>(elements.data()),
                                     elements.size() * sizeof(Element)));
}

TEST(CallAttributes, ReadsScalars) {
  expect_value<int8_t>("-3 : i8", Kind::kScalar, DType::kS8, {-3});
  expect_value<uint64_t>("18446744073709551615 : ui64", Kind::kScalar, DType::kU64, {UINT64_MAX});
  expect_value<int64_t>("7", Kind::kScalar, DType::kS64, {7});
  expect_value<float>("1.000000e-01 : f32", Kind::kScalar, DType::kF32, {0.1F});
  expect_value<float>("0xFF800000 : f32", Kind::kScalar, DType::kF32, {-INFINITY});
  expect_value<double>("2.5", Kind::kScalar, DType::kF64, {2.5});
  expect_value<uint8_t>("true", Kind::kScalar, DType::kPred, {1});
}

TEST(CallAttributes, ReadsArraysInEveryNotation) {
  expect_value<int32_t>("array<i32: 1, -2>", Kind::kArray, DType::kS32, {1, -2});
  expect_value<double>("array<f64>", Kind::kArray, DType::kF64, {});
  expect_value<int16_t>("dense<[[1, 2], [3, 4]]> : tensor<2x2xi16>", Kind::kArray, DType::kS16,
                        {1, 2, 3, 4});
  expect_value<float>("dense<1.5> : tensor<3xf32>", Kind::kArray, DType::kF32, {1.5, 1.5, 1.5});
  expect_value<uint16_t>("dense<\"0x01000002\"> : tensor<2xui16>", Kind::kArray, DType::kU16,
                         {1, 512});
  expect_value<uint8_t>("dense<\"0x05\"> : tensor<3xi1>", Kind::kArray, DType::kPred, {1, 0, 1});
  expect_value<int64_t>("dense<> : tensor<0xi64>", Kind::kArray, DType::kS64, {});
}

TEST(CallAttributes, SortsNestedDictionariesAndUnescapesStrings) {
  const program::Attribute all = parse_call_attributes(R"({z = {}, "a b" = {s = "q\22\\\n\00"}})");
  ASSERT_EQ(all.entries.size(), 2U);
  EXPECT_EQ(all.entries[0].name, "a b");
  EXPECT_EQ(all.entries[0].entries.at(0).bytes, std::string("q\"\\\n\0", 5));
  EXPECT_EQ(all.entries[1].kind, Kind::kDictionary);
  EXPECT_TRUE(parse_call_attributes("").entries.empty());
}

TEST(CallAttributes, RefusesEveryTruncationAndWhatHandlersCannotTake) {
  const std::string text =
      R"({a = dense<[1, 2]> : tensor<2xi32>, b = "x\41", c = array<f32: 1.0>})";
  for (size_t size = 1; size < text.size(); ++size) {
    EXPECT_THROW(parse_call_attributes(text.substr(0, size)), Error) << size;
  }
  for (const char* bad :
       {"{a = [1, 2]}", "{a}", "{a = 1 : i7}", "{a = dense<[1, 2]> : tensor<3xi32>}", "opaque"}) {
    EXPECT_THROW(parse_call_attributes(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace jaxe::compiler
