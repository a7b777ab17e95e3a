#include "compiler/tile/layout.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "compiler/tile/staged.h"

namespace jaxe::tile {
namespace {

// How many holders each index has.
std::map<Dims, int> count_holders(const Layout& layout) {
  std::map<Dims, int> counts;
  for (int64_t group = 0; group < layout.count(Level::kSubGroup); ++group) {
    for (int64_t lane = 0; lane < layout.count(Level::kLane); ++lane) {
      for (int64_t number = 0; number < layout.registers(); ++number) {
        const Indices index = layout.index({group, lane}, number);
        ++counts[{index[0].constant(), index[1].constant()}];
      }
    }
  }
  return counts;
}

void expect_holders(const Layout& layout, int each) {
  std::map<Dims, int> counts = count_holders(layout);
  for (int64_t i = 0; i < product(layout.dims); ++i)
    ASSERT_EQ((counts[{i / layout.dims[1], i % layout.dims[1]}]), each) << i;
}

TEST(Layout, BlockedHoldsEachElementOnceAtAnySize) {
  for (const Dims& dims : {Dims{32, 64}, Dims{5, 37}, Dims{100, 3}}) {
    for (const int inner : {0, 1}) expect_holders(blocked(dims, inner, 32, 4, 2), 1);
  }
}

TEST(Layout, BlockedGivesNeighboursNeighbouringVectors) {
  const Layout layout = blocked({16, 64}, 1, 32, 4);
  for (int64_t lane = 0; lane < 16; ++lane)
    EXPECT_EQ(layout.index({0, lane}, 3), (Indices{0, 4 * lane + 3}));
}

TEST(Layout, ASliceIsHeldByAllFormerHoldersOfItsLine) {
  expect_holders(slice(blocked({16, 64}, 1, 32, 4), 1), 16);
  expect_holders(slice(transposed(blocked({16, 64}, 1, 32, 4)), 1), 2);
}

TEST(Layout, OperandsAreSharedAlongTheOtherSideAndStagedWithoutOverlap) {
  for (const char* name : {"dg2", "bmg"}) {
    for (const Mma& mma : mma_table(emulated_gpu(name))) {
      const MmaTiling tiling{{2, 3}, {mma.m, 2 * mma.n}};
      const Layout a = mma_a(mma, tiling, mma.k);
      const Layout b = mma_b(mma, tiling, mma.k);
      expect_holders(a, mma.kind == Mma::Kind::kPlain ? 3 * mma.n : 3);
      expect_holders(b, 2);
      expect_holders(mma_acc(mma, tiling), 1);
      for (const Layout& layout : {a, b}) {
        for (const int inner : {0, 1}) {
          const StagedLayout staged(layout, inner, byte_width(mma.a));
          std::set<int64_t> positions;
          for (int64_t i = 0; i < product(layout.dims); ++i)
            positions.insert(staged.position(delinearize(Index(i), layout.dims)).constant());
          EXPECT_EQ(std::ssize(positions), product(layout.dims)) << mma.builtin;
          EXPECT_LT(*positions.rbegin(), staged.size());
        }
      }
    }
  }
}

}  // namespace
}  // namespace jaxe::tile
