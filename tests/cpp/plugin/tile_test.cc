// Each op on tiles, run on an emulated GPU beside a scalar loop.
#include <gtest/gtest.h>

#include <cstring>

#include "../runtime/driver/bench.h"
#include "base/hash.h"
#include "compiler/hlo/literal.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/printer.h"
#include "compiler/tile/block_2d.h"
#include "compiler/tile/mma.h"
#include "compiler/tile/reduce.h"
#include "compiler/tile/staged.h"
#include "runtime/driver/discovery.h"

namespace jaxe::tile {
namespace {

using kernel::Array;
using Entry = std::function<int64_t(int64_t row, int64_t column)>;

int64_t first(int64_t row, int64_t column) {
  return hash_combine(hash_combine(1, row), column) % 9;
}
int64_t second(int64_t row, int64_t column) { return first(column + 99, row); }

// One work-group's kernel, whose result is a matrix of int32.
class Harness {
 public:
  Harness(const std::string& gpu, Dims dims)
      : bench_(driver::open_devices({.target = gpu}).front()),
        builder(target()),
        dims_(std::move(dims)),
        result_(input(DType::kS32, dims_, [](int64_t, int64_t) { return -1; })) {}

  const Target& target() const { return bench_.device->info().target; }

  Array input(DType dtype, const Dims& dims, const Entry& entry) {
    std::string bytes;
    for (int64_t i = 0; i < product(dims); ++i)
      bytes += hlo::scalar_literal(dtype, entry(i / dims[1], i % dims[1]));
    driver::Numbers words(ceil_div(std::ssize(bytes), 4));
    std::memcpy(words.data(), bytes.data(), bytes.size());
    arguments_.push_back(bench_.upload(words));
    return Array::parameter(builder, dtype, product(dims));
  }

  Tile read(const Layout& layout, const Array& array, const Dims& dims,
            const Indices& origin = Indices(2)) {
    return load(builder, layout, [&](const Indices& at) {
      return array.read(builder, (origin[0] + at[0]) * dims[1] + origin[1] + at[1]);
    });
  }

  Tile read(const Layout& layout, DType dtype, const Entry& entry) {
    return read(layout, input(dtype, layout.dims, entry), layout.dims);
  }

  void expect(const Tile& tile, const Entry& entry) {
    store(tile, [&](const Indices& at, const Number& number) {
      result_.store(linearize(at, dims_), convert(number, DType::kS32));
    });
    expect(entry);
  }

  void expect(const Entry& entry) {
    const kernel::PrintedFunction function = print_function(builder.finish());
    const kernel::PrintedFunction* const functions[] = {&function};
    const kernel::PrintedKernel kernel = print_kernel(functions);
    const auto built = bench_.build({kernel.name, kernel.source});
    bench_.launch(*built, arguments_, 1, function.attributes.group_size);
    const driver::Numbers got = bench_.download(arguments_[0], product(dims_));
    for (int64_t i = 0; i < product(dims_); ++i)
      ASSERT_EQ(static_cast<int32_t>(got[i]), entry(i / dims_[1], i % dims_[1])) << "at " << i;
  }

  const Array& result() const { return result_; }

 private:
  driver::Bench bench_;
  std::vector<void*> arguments_;

 public:
  Builder builder;

 private:
  Dims dims_;
  Array result_;
};

Numbers add(const Numbers& a, const Numbers& b) { return {{a[0].dtype, a[0].value + b[0].value}}; }

TEST(Tile, MapsAndMasksItsEdges) {
  Harness test("dg2", {37, 21});
  const Layout layout = blocked({37, 21}, 1, kUsualGroupSize, 4);
  const Tile tiles[] = {test.read(layout, DType::kU8, first),
                        test.read(layout, DType::kBF16, second)};
  const Tile both = map(tiles, [](const Numbers& x) {
    return Number{DType::kS32,
                  convert(x[0], DType::kS32).value * 10 + convert(x[1], DType::kS32).value};
  });
  test.expect(both, [](int64_t i, int64_t j) { return first(i, j) * 10 + second(i, j); });
}

TEST(Tile, TransposesThroughLocalMemory) {
  for (const Dims& dims : {Dims{32, 64}, Dims{19, 50}}) {
    Harness test("generic", {dims[1], dims[0]});
    const Tile turned =
        transpose(test.read(blocked(dims, 1, kUsualGroupSize, 4), DType::kF16, first));
    test.expect(convert_layout(turned, 0, blocked(turned.dims(), 1, kUsualGroupSize, 2), {}),
                [](int64_t i, int64_t j) { return first(j, i); });
  }
}

TEST(Tile, ReducesAndBroadcastsAlongEitherDimension) {
  const Mma mma = mma_table(emulated_gpu("bmg")).front();
  const MmaTiling tiling{{2, 2}, {16, 32}};
  for (const bool is_sums : {false, true}) {
    for (const int dim : {0, 1}) {
      const Layout layout =
          is_sums ? mma_acc(mma, tiling) : blocked({21, 50}, 1, kUsualGroupSize, 2);
      Harness test(is_sums ? "bmg" : "generic", layout.dims);
      if (is_sums) prepare_work_group(test.builder, mma, tiling);
      const Tile totals =
          reduce(test.read(layout, DType::kS32, first), dim, zero(test.builder, DType::kS32), add);
      test.expect(broadcast(totals, dim, layout), [&](int64_t i, int64_t j) {
        int64_t total = 0;
        for (int64_t k = 0; k < layout.dims[dim]; ++k)
          total += dim == 0 ? first(k, j) : first(i, k);
        return total;
      });
    }
  }
}

TEST(Tile, AtomicsLoseNoUpdate) {
  Harness test("generic", {1, 2});
  const Index item = test.builder.work_item();
  atomic(kernel::Atomic::kAdd, test.result().buffer, 0, evaluate(test.builder, item));
  atomic(kernel::Atomic::kMax, test.result().buffer, 1, evaluate(test.builder, item));
  test.expect([](int64_t, int64_t j) { return j == 0 ? 255 * 128 - 1 : 255; });
}

// With negative numbers wherever the type has them.
Entry entries_of(DType dtype, const Entry& entry) {
  return
      [=](int64_t i, int64_t j) { return is_unsigned(dtype) ? entry(i, j) * 30 : entry(i, j) - 4; };
}

TEST(Tile, MultipliesByEveryInstructionInALoop) {
  for (const char* gpu : {"dg2", "bmg"}) {
    std::vector<Mma> table = mma_table(emulated_gpu(gpu));
    table.push_back(plain_multiply_add(gpu[0] == 'd' ? DType::kS16 : DType::kF64));
    for (const Mma& mma : table) {
      SCOPED_TRACE(concat(gpu, ' ', name_of(mma.a), ' ', mma.builtin, " of kind ",
                          static_cast<int>(mma.kind)));
      const MmaTiling tiling{{2, 2}, {mma.m, 2 * mma.n}};
      const Dims a_dims{tiling.size(0), 2 * mma.k};
      const Dims b_dims{2 * mma.k, tiling.size(1)};
      Harness test(gpu, {a_dims[0], b_dims[1]});
      prepare_work_group(test.builder, mma, tiling);
      const Entry a = entries_of(mma.a, first);
      const Entry b = entries_of(mma.b, second);
      const Array left = test.input(mma.a, a_dims, a);
      const Array right = test.input(mma.b, b_dims, b);
      const TileVariable sums(
          Tile::filled(mma_acc(mma, tiling), zero(test.builder, mma.accumulator)));
      test.builder.loop(2, [&](const Index& step) {
        const auto staged = [&](const Layout& layout, const Array& array, const Dims& dims,
                                const Indices& origin) {
          const Layout fetched = blocked(layout.dims, 1, tiling.sub_group_count() * mma.n, 2);
          return convert_layout(test.read(fetched, array, dims, origin), 1, layout,
                                test.target().features);
        };
        const Tile rows = staged(mma_a(mma, tiling, mma.k), left, a_dims, {0, step * mma.k});
        const Tile columns = staged(mma_b(mma, tiling, mma.k), right, b_dims, {step * mma.k, 0});
        sums.set(dot(mma, rows, columns, sums.get()));
      });
      test.expect(sums.get(), [&](int64_t i, int64_t j) {
        int64_t sum = 0;
        for (int64_t k = 0; k < a_dims[1]; ++k) sum += a(i, k) * b(k, j);
        return sum;
      });
    }
  }
}

TEST(Tile, Reads2dBlocksWithZerosBeyondTheEdges) {
  constexpr int64_t kPitch = 96;
  const Dims dims{76, 68};
  const Dims origin{48, 40};
  int count = 0;
  for (const Mma& mma : mma_table(emulated_gpu("bmg"))) {
    if (mma.kind != Mma::Kind::kXmx || mma.a == DType::kF16 || is_unsigned(mma.a) ||
        is_unsigned(mma.b))
      continue;
    const MmaTiling tiling{{2, 2}, {16, 32}};
    for (const Layout& layout : {mma_a(mma, tiling, 2 * mma.k), mma_b(mma, tiling, 2 * mma.k)}) {
      for (const int inner : {0, 1}) {
        if (!suits_blocks(layout, inner, mma.a)) continue;
        SCOPED_TRACE(concat(mma.builtin, " along ", inner, ", case ", count++));
        Harness test("bmg", layout.dims);
        prepare_work_group(test.builder, mma, tiling);
        const Surface surface{test.input(mma.a, {kPitch, kPitch}, first), 2 * kPitch, dims, inner,
                              kPitch};
        prefetch(test.builder, surface, {origin[0], origin[1]}, layout.dims);
        test.expect(
            load(test.builder, layout, surface, {origin[0], origin[1]}), [&](int64_t i, int64_t j) {
              const Dims at{i + origin[0], j + origin[1]};
              return at[0] < dims[0] && at[1] < dims[1] ? first(2 + at[1 - inner], at[inner]) : 0;
            });
      }
    }
  }
  // All but a transposed A of 8 or 32 bits.
  EXPECT_EQ(count, 10);
}

}  // namespace
}  // namespace jaxe::tile
