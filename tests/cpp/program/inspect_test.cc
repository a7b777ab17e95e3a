#include "program/inspect.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace jaxe::program {
namespace {

Program taking(const Shape& shape) {
  Program program;
  program.parameters.emplace_back().shape = shape;
  return program;
}

TEST(Verify, RefusesShapesWhoseSizeCannotBeComputed) {
  EXPECT_NO_THROW(verify(taking(Shape::array(DType::kF32, {3, 4}))));
  for (const Shape& shape :
       {Shape::array(DType::kF32, {91, int64_t{1} << 62}), Shape::array(DType::kF32, {-1}),
        Shape::array(static_cast<DType>(200)), Shape::tuple({})}) {
    EXPECT_THROW(verify(taking(shape)), Error);
  }
}

TEST(Verify, RefusesCountsOfDevicesThatOverflow) {
  Program program;
  program.replicas = program.partitions = int64_t{1} << 40;
  EXPECT_THROW(verify(program), Error);
}

}  // namespace
}  // namespace jaxe::program
