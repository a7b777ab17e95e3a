#include "jaxe/execution_context.h"

#include <gtest/gtest.h>

#include <vector>

namespace jaxe {
namespace {

struct Tally {
  static inline TypeId id = {7};
  explicit Tally(int& count) : destroyed(count) {}
  ~Tally() { ++destroyed; }
  int& destroyed;
};

TEST(ExecutionContext, OwnsWhatHasADeleterAndDestroysItOnce) {
  int emplaced = 0, opaque = 0, borrowed = 0;
  {
    ExecutionContext context;
    ASSERT_TRUE(context.emplace<Tally>(emplaced).ok());
    ASSERT_TRUE(context.insert(8, &opaque, [](void* data) { ++*static_cast<int*>(data); }).ok());
    ASSERT_TRUE(context.insert(9, &borrowed).ok());
    EXPECT_EQ(&context.lookup<Tally>().value()->destroyed, &emplaced);
    EXPECT_EQ(context.lookup(9).value(), &borrowed);
    EXPECT_EQ(emplaced + opaque, 0);
  }
  EXPECT_EQ((std::vector{emplaced, opaque, borrowed}), (std::vector{1, 1, 0}));
}

TEST(ExecutionContext, NamesAMissingOrRepeatedType) {
  int destroyed = 0;
  Tally tally(destroyed);
  ExecutionContext context;
  EXPECT_NE(context.lookup<Tally>().message().find("Tally (type id 7)"), std::string::npos);
  EXPECT_EQ(context.lookup(5).message(), "the execution context holds no type id 5");
  ASSERT_TRUE(context.insert(&tally).ok());
  EXPECT_NE(context.emplace<Tally>(destroyed).message().find("Tally"), std::string::npos);
  EXPECT_EQ(destroyed, 1);
  EXPECT_EQ(context.lookup<Tally>().value(), &tally);
  EXPECT_FALSE(context.insert(0, &tally).ok());
}

TEST(ExecutionContext, VisitsAllOrUpToTheFirstError) {
  ExecutionContext context;
  for (const int64_t type_id : {1, 2, 3}) ASSERT_TRUE(context.insert(type_id, nullptr).ok());
  std::vector<int64_t> seen;
  context.for_each([&](int64_t type_id, void*) { seen.push_back(type_id); });
  const Status status = context.for_each_until_error([&](int64_t type_id, void*) {
    seen.push_back(type_id);
    return type_id == 2 ? Status("two") : Status();
  });
  EXPECT_EQ(status.message(), "two");
  EXPECT_EQ(seen, (std::vector<int64_t>{3, 2, 1, 3, 2}));
}

}  // namespace
}  // namespace jaxe
