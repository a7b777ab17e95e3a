#include "compiler/kernel/index.h"

#include <gtest/gtest.h>

#include <random>

#include "base/shape.h"

namespace jaxe::kernel {
namespace {

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// The variables are the first atoms of their pool.
int64_t value_at(const Index& index, const Dims& point) {
  int64_t sum = index.constant();
  for (const Index::Term& term : index.terms()) {
    const Atom& atom = *term.atom;
    int64_t value =
        atom.kind == Atom::Kind::kVariable ? point[atom.id] : value_at(atom.operand, point);
    if (atom.kind == Atom::Kind::kQuotient) value = floor_div(value, atom.divisor);
    if (atom.kind == Atom::Kind::kRemainder) value -= floor_div(value, atom.divisor) * atom.divisor;
    sum += value * term.scale;
  }
  return sum;
}

// An index beside the values that it must take at every point of a box.
struct Sample {
  Index index;
  Dims values;
};

template <typename Function>
Sample derived(Index index, const Sample& a, const Sample& b, const Function& function) {
  Sample result{std::move(index), a.values};
  for (size_t i = 0; i < a.values.size(); ++i)
    result.values[i] = function(a.values[i], b.values[i]);
  return result;
}

Sample random_step(std::mt19937& random, const std::vector<Sample>& samples) {
  const Sample& a = samples[random() % samples.size()];
  const Sample& b = samples[random() % samples.size()];
  constexpr int64_t kFactors[] = {2, 3, 4, 5, 6, 8, 12, 16, 24};
  const int64_t n = kFactors[random() % std::size(kFactors)];
  const int64_t shift = static_cast<int64_t>(random() % 21) - 10;
  switch (random() % 6) {
    case 0:
      return derived(a.index * n + b.index, a, b, [&](int64_t x, int64_t y) { return x * n + y; });
    case 1:
      return derived(shift - a.index, a, b, [&](int64_t x, int64_t) { return shift - x; });
    case 2:
      return derived(a.index / n, a, b, [&](int64_t x, int64_t) { return floor_div(x, n); });
    case 3:
      return derived(a.index % n, a, b,
                     [&](int64_t x, int64_t) { return x - floor_div(x, n) * n; });
    case 4:
      return derived(resolve(a.index / n * n + b.index % n), a, b, [&](int64_t x, int64_t y) {
        return floor_div(x, n) * n + y - floor_div(y, n) * n;
      });
    default: {
      const Dims dims{3, n, 4};
      const int64_t count = product(dims);
      return derived(linearize(delinearize(a.index % count, dims), dims), a, b,
                     [&](int64_t x, int64_t) { return x - floor_div(x, count) * count; });
    }
  }
}

TEST(Index, SimplifiesToTheValuesThatEnumerationGives) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    Dims dims;
    for (int i = 0; i < 3; ++i) dims.push_back(2 + static_cast<int64_t>(random() % 7));
    std::vector<Dims> points;
    for (int64_t n = 0; n < product(dims); ++n)
      points.push_back({n / dims[2] / dims[1], n / dims[2] % dims[1], n % dims[2]});
    IndexPool pool;
    std::vector<Sample> samples;
    for (const Index& variable : pool.variables(dims)) {
      Sample& sample = samples.emplace_back(Sample{variable, {}});
      for (const Dims& point : points) sample.values.push_back(value_at(variable, point));
    }
    for (int step = 0; step < 12; ++step) {
      samples.push_back(random_step(random, samples));
      const Sample& sample = samples.back();
      for (size_t i = 0; i < points.size(); ++i) {
        ASSERT_EQ(value_at(sample.index, points[i]), sample.values[i]) << "round " << round;
        ASSERT_TRUE(sample.index.range().contains({sample.values[i], sample.values[i]}));
      }
    }
  }
}

TEST(Index, AChainOfReshapesCancels) {
  IndexPool pool;
  const Dims dims{6, 35, 4};
  const Indices start = pool.variables(dims);
  Index position = linearize(start, dims);
  for (const Dims& other : {Dims{840}, Dims{10, 21, 4}, Dims{7, 8, 15}, Dims{2, 2, 2, 105}}) {
    position = linearize(delinearize(position, other), other);
  }
  EXPECT_TRUE(delinearize(position, dims) == start);
}

TEST(Index, AnAssumedRangeSimplifiesButResolvesToTheTrueOne) {
  IndexPool pool;
  const Index row = pool.variable({0, 9});
  const Index column = assume(pool.variable({0, 15}), below(13));
  const Index position = row * 13 + column;
  EXPECT_TRUE(position / 13 == row);
  EXPECT_EQ(position.range().hi, 129);
  EXPECT_EQ(resolve(position).range().hi, 132);
}

}  // namespace
}  // namespace jaxe::kernel
