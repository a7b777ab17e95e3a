#include <gmock/gmock.h>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/memory.h"

namespace jaxe::kernel {
namespace {

class Verifier : public testing::Test {
 protected:
  void expect_refusal(const char* problem) {
    EXPECT_THAT([&] { builder.finish(); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(problem)));
  }

  Value is_first(const Index& index) { return evaluate(builder, index) == 0; }
  Value shuffle_zero() { return builder.group_call("shuffle", zero.type(), {zero}); }

  Builder builder{emulated_gpu("bmg")};
  const Buffer buffer = builder.parameter(DType::kS32, 8);
  const Value zero = builder.integer(DType::kS32, 0);
};

TEST_F(Verifier, AcceptsCollectivesThatAllTheirWorkItemsReach) {
  builder.require_sub_group(16);
  builder.when(load(builder, buffer, 0) == 0, 1, [&] { builder.barrier(); });
  builder.split_barrier(Fence::kNone, [&] {
    builder.when(is_first(builder.sub_group()), 1, [&] { shuffle_zero(); });
  });
  EXPECT_TRUE(builder.finish().attributes.features.has(Feature::kSplitBarrier));
}

TEST_F(Verifier, RefusesABarrierThatOneSubGroupReaches) {
  builder.require_sub_group(16);
  builder.when(is_first(builder.sub_group()), 1, [&] { builder.barrier(); });
  expect_refusal("not reached by all");
}

TEST_F(Verifier, RefusesAShuffleInALoopThatSomeLeaveLater) {
  builder.require_sub_group(16);
  const Variable done(zero, 1);
  builder.forever(1, [&] {
    shuffle_zero();
    builder.leave_loop_if(done.get() == 1);
    builder.when(is_first(builder.work_item()), 1, [&] { done.set(zero + 1); });
  });
  expect_refusal("not reached by all");
}

TEST_F(Verifier, RefusesAShuffleAtAnUnknownWidth) {
  shuffle_zero();
  expect_refusal("needs a sub-group size");
}

TEST_F(Verifier, RefusesABarrierInsideASplitOne) {
  builder.split_barrier(Fence::kNone,
                        [&] { builder.loop(2, [&](const Index&) { builder.barrier(); }); });
  expect_refusal("out of turn");
}

TEST_F(Verifier, RefusesAValueOutsideItsBlock) {
  Value inner;
  builder.scope([&] { inner = load(builder, buffer, 0); });
  store(buffer, 1, inner);
  expect_refusal("value that is not in scope");
}

TEST_F(Verifier, RefusesABufferOutsideItsBlock) {
  Buffer inner;
  builder.scope([&] { inner = builder.allocate(DType::kS32, 4); });
  store(inner, 1, zero);
  expect_refusal("buffer that is not in scope");
}

TEST_F(Verifier, RefusesArithmeticOnAPointer) {
  store(buffer, 1, address(builder, buffer, 0) + 1);
  expect_refusal("pointer as a number");
}

}  // namespace
}  // namespace jaxe::kernel
