#include "plugin/service/self_test.h"

#include <gtest/gtest.h>

namespace jaxe::pjrt {
namespace {

class SelfTest : public testing::TestWithParam<const char*> {};

// Else the tests of values would pass on the fallbacks, and prove nothing about the features.
TEST_P(SelfTest, PassesEveryFeatureOfAnEmulatedGpu) {
  const auto devices = runtime::open_devices({.target = GetParam()});
  const Target& target = devices[0]->info().target;
  const program::Program program{.kernels = {{.attributes = {.features = target.features}}}};
  EXPECT_EQ(faulty_features_in(program, *devices[0]).bits, 0U);
  EXPECT_EQ(trusted_target(*devices[0]), target);
}

INSTANTIATE_TEST_SUITE_P(Targets, SelfTest, testing::Values("dg2", "bmg", "generic"));

TEST(SelfTestOfAProgram, NamesAFeatureThatTheDeviceLacks) {
  const auto devices = runtime::open_devices({.target = "generic"});
  const Features xmx = Features::of({Feature::kXmx});
  EXPECT_EQ(faulty_features_in({.kernels = {{.attributes = {.features = xmx}}}}, *devices[0]), xmx);
}

}  // namespace
}  // namespace jaxe::pjrt
