#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "base/error.h"
#include "runtime/core/memory_pool.h"
#include "runtime/core/transpose_plan.h"
#include "runtime/driver/discovery.h"

namespace jaxe::runtime {
namespace {

constexpr int64_t kMiB = 1 << 20;

std::shared_ptr<MemoryPool> make_pool(int64_t limit) {
  return std::make_shared<MemoryPool>(driver::open_devices({}).front(), driver::MemoryKind::kDevice,
                                      limit);
}

TEST(MemoryPool, GivesAlignedBlocksThatDoNotOverlap) {
  const auto pool = make_pool(1024 * kMiB);
  std::mt19937 random(1);
  std::map<char*, std::pair<int64_t, Block>> live;
  for (int step = 0; step < 3000; ++step) {
    const auto size = static_cast<int64_t>(random() % (uint64_t{1} << random() % 21));
    Block block = pool->allocate(size);
    char* data = block.data();
    ASSERT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0U);
    const auto [entry, is_new] = live.try_emplace(data, size, std::move(block));
    ASSERT_TRUE(is_new);
    if (std::next(entry) != live.end()) {
      ASSERT_TRUE(data + size <= std::next(entry)->first);
    }
    if (entry != live.begin()) {
      ASSERT_TRUE(std::prev(entry)->first + std::prev(entry)->second.first <= data);
    }
    if (live.size() > 100) live.erase(std::next(live.begin(), random() % live.size()));
  }
  live.clear();
  EXPECT_EQ(pool->stats().in_use, 0);
}

TEST(MemoryPool, ReusesTheBlockFreedLastAndBoundsItsCache) {
  const auto pool = make_pool(int64_t{1} << 40);
  const void* first = pool->allocate(10 * kMiB).data();
  EXPECT_EQ(pool->allocate(10 * kMiB - 100).data(), first);
  for (int64_t size = kMiB; size <= 256 * kMiB; size += size / 8) pool->allocate(size);
  EXPECT_LE(pool->stats().peak_held, 512 * kMiB);
}

TEST(MemoryPool, FillsItsLimitExactlyAndRefusesMore) {
  const auto pool = make_pool(11 * kMiB);
  pool->allocate(5 * kMiB);
  const Block all = pool->allocate(11 * kMiB);
  EXPECT_EQ(pool->stats().held, 11 * kMiB);
  for (const int64_t size : {int64_t{1}, INT64_MAX}) EXPECT_THROW(pool->allocate(size), Error);
}

TEST(TransposePlan, AgreesWithEnumeration) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const DType dtypes[] = {DType::kU8, DType::kF16, DType::kF32, DType::kF64, DType::kC128};
    Shape shape = Shape::array(dtypes[random() % 5]);
    for (size_t rank = random() % 5; rank > 0; --rank)
      shape.dims.push_back(1 + random() % (rank == 1 ? 40 : 4));
    const auto shuffled_strides = [&] {
      Shape laid_out = shape;
      laid_out.minor_to_major = iota_dims(shape.rank());
      std::shuffle(laid_out.minor_to_major.begin(), laid_out.minor_to_major.end(), random);
      return byte_strides(laid_out);
    };
    const Dims to = shuffled_strides();
    Dims from = shuffled_strides();
    for (int64_t& stride : from) stride *= std::array{1, 1, 1, 2, -1, 0}[random() % 6];
    std::string source(4 * shape.byte_size(), '\0');
    for (char& byte : source) byte = static_cast<char>(random());
    const int64_t origin = shape.byte_size();

    std::string expected(shape.byte_size(), '\0');
    const int64_t width = byte_width(shape.dtype);
    for (int64_t element = 0; element < shape.element_count(); ++element) {
      int64_t written = 0, read = origin;
      for (int64_t dim = 0, rest = element; dim < shape.rank(); rest /= shape.dims[dim++]) {
        written += rest % shape.dims[dim] * to[dim];
        read += rest % shape.dims[dim] * from[dim];
      }
      expected.replace(written, width, source, read, width);
    }
    std::string actual(shape.byte_size(), '\0');
    TransposePlan(shape, to, from).run(actual.data(), source.data() + origin);
    ASSERT_TRUE(actual == expected) << shape.to_string() << " " << join(from, ",");
  }
}

}  // namespace
}  // namespace jaxe::runtime
