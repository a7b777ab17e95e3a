#include <gtest/gtest.h>

#include "runtime/core/executable.h"
#include "runtime/core/transfer.h"

namespace jaxe::runtime {
namespace {

TEST(Alignment, AGpuKernelGetsAnAlignedCopyOfAForeignArray) {
  const auto devices = open_devices({.target = "dg2"});
  const MemorySpace& memory = devices[0]->default_memory();
  const Shape pair = Shape::array(DType::kS32, {2});
  const int32_t values[] = {10, 11, 12};
  const StoragePtr whole = copy_from_host(memory, Shape::array(DType::kS32, {3}), values, Dims{4});
  ASSERT_FALSE(whole->defined()->wait());
  Buffer view(pair, std::make_shared<Storage>(memory, 8, whole->data() + 4, whole));

  using Kind = program::Slot::Kind;
  const auto program = std::make_shared<program::Program>(
      program::Program{.parameters = {{pair, 0}},
                       .results = {{pair, 1}},
                       .slots = {{Kind::kParameter, 8, 0}, {Kind::kOutput, 8}},
                       .kernels = {{"look",
                                    "kernel void look(global int* x, global int* y) { y[0] = "
                                    "(size_t)x % 64; y[1] = x[1]; }"}},
                       .thunks = {{program::KernelThunk{0, {{0, 0, 8}, {1, 0, 8}}}}}});
  Buffer* const arguments[] = {&view};
  const Buffer result(
      pair, std::make_shared<Executable>(*devices[0], program)->execute(arguments, {}).outputs[0]);
  std::array<int32_t, 2> got{};
  ASSERT_FALSE(copy_to_host(result, got.data(), Dims{4})->wait());
  EXPECT_EQ(got, (std::array{0, 12}));
}

}  // namespace
}  // namespace jaxe::runtime
