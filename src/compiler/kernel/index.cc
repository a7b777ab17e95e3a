#include "compiler/kernel/index.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/hash.h"

#include "base/shape.h"

namespace jaxe::kernel {
namespace {

using Kind = Atom::Kind;

IndexPool& pool_of(const Index& index) { return *index.terms().front().atom->pool; }

// index = divisor * high + low. When `exact`, low lies in [0, divisor).
struct Split {
  int64_t divisor;
  Index high;
  Index low;
  bool exact;
};

Split split(const Index& index, int64_t divisor) {
  Index high = floor_div(index.constant(), divisor);
  for (const Index::Term& term : index.terms()) {
    if (term.scale % divisor == 0) high = high + Index({term.atom, term.scale / divisor});
  }
  const Index low = index - high * divisor;
  const Range range = low.range();
  const int64_t period = floor_div(range.lo, divisor);
  if (period != floor_div(range.hi, divisor)) return {divisor, high, low, false};
  return {divisor, high + period, low - period * divisor, true};
}

// An exact split by some proper factor of `divisor`.
std::optional<Split> split_by_factor(const Index& index, int64_t divisor) {
  std::vector<int64_t> scales;
  for (const Index::Term& term : index.terms()) scales.push_back(std::abs(term.scale));
  std::sort(scales.rbegin(), scales.rend());
  int64_t factor = divisor;
  for (const int64_t scale : scales) {
    factor = std::gcd(factor, scale);
    if (factor == 1) break;
    if (Split parts = split(index, factor); parts.exact) return parts;
  }
  return std::nullopt;
}

bool has_term(const Index& index, Index::Term term) {
  return std::find(index.terms().begin(), index.terms().end(), term) != index.terms().end();
}

// Joins one remainder with the digit above it, if the sum holds both.
std::optional<Index> join_digits(const Index& index) {
  for (const Index::Term& term : index.terms()) {
    if (term.atom->kind != Kind::kRemainder) continue;
    const Index& whole = term.atom->operand;
    const int64_t base = term.atom->divisor;
    const Index quotient = whole / base;
    const Index upper = quotient * (term.scale * base);
    const bool holds_quotient = std::all_of(upper.terms().begin(), upper.terms().end(),
                                            [&](Index::Term t) { return has_term(index, t); });
    if (holds_quotient) return index - Index(term) - upper + whole * term.scale;
    for (const Index::Term& next : index.terms()) {
      if (next.atom->kind == Kind::kRemainder && next.scale == term.scale * base &&
          next.atom->operand == quotient) {
        return index - Index(term) - Index(next) + whole % (base * next.atom->divisor) * term.scale;
      }
    }
  }
  return std::nullopt;
}

Index recombine(Index index) {
  // The bound only guards against two rules undoing each other.
  for (int round = 0; round < 64; ++round) {
    std::optional<Index> joined = join_digits(index);
    if (!joined) break;
    index = std::move(*joined);
  }
  return index;
}

Index rebuild(const Index& index, const Atom* variable, const Index& value) {
  Index result = index.constant();
  for (const Index::Term& term : index.terms()) {
    const Atom& atom = *term.atom;
    Index part;
    if (atom.kind == Kind::kVariable) {
      part = &atom == variable ? value : Index({&atom, 1});
    } else {
      part = rebuild(atom.operand, variable, value);
      if (atom.kind == Kind::kQuotient) part = part / atom.divisor;
      if (atom.kind == Kind::kRemainder) part = part % atom.divisor;
    }
    result = result + part * term.scale;
  }
  return recombine(result);
}

}  // namespace

const Atom* Index::as_atom() const {
  return constant_ == 0 && terms_.size() == 1 && terms_[0].scale == 1 ? terms_[0].atom : nullptr;
}

Range Index::range() const {
  Range sum{constant_, constant_};
  for (const Term& term : terms_) {
    const int64_t a = term.atom->range.lo * term.scale;
    const int64_t b = term.atom->range.hi * term.scale;
    sum.lo += std::min(a, b);
    sum.hi += std::max(a, b);
  }
  return sum;
}

uint64_t Index::hash() const {
  uint64_t hash = hash_combine(1, constant_);
  for (const Term& term : terms_)
    hash = hash_combine(hash_combine(hash, term.atom->id), term.scale);
  return hash;
}

int64_t Index::length() const {
  int64_t sum = 0;
  for (const Term& term : terms_) sum += term.atom->length;
  return sum;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.constant_ + b.constant_;
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto next = b.terms_.begin();
  for (Index::Term term : a.terms_) {
    for (; next != b.terms_.end() && next->atom->id < term.atom->id; ++next) {
      sum.terms_.push_back(*next);
    }
    if (next != b.terms_.end() && next->atom == term.atom) term.scale += (next++)->scale;
    if (term.scale != 0) sum.terms_.push_back(term);
  }
  sum.terms_.insert(sum.terms_.end(), next, b.terms_.end());
  return sum;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return 0;
  index.constant_ *= factor;
  for (Index::Term& term : index.terms_) term.scale *= factor;
  return index;
}

Index operator/(const Index& index, int64_t divisor) {
  if (divisor == 1) return index;
  const Split parts = split(index, divisor);
  if (parts.exact) return parts.high;
  if (const std::optional<Split> inner = split_by_factor(parts.low, divisor)) {
    return parts.high + inner->high / (divisor / inner->divisor);
  }
  if (const Atom* atom = parts.low.as_atom()) {
    if (atom->kind == Kind::kQuotient)
      return parts.high + atom->operand / (atom->divisor * divisor);
    if (atom->kind == Kind::kRemainder && atom->divisor % divisor == 0) {
      return parts.high + atom->operand / divisor % (atom->divisor / divisor);
    }
  }
  const Range range = parts.low.range();
  const Range quotients{floor_div(range.lo, divisor), floor_div(range.hi, divisor)};
  return parts.high + pool_of(index).intern(Kind::kQuotient, parts.low, divisor, quotients);
}

Index operator%(const Index& index, int64_t divisor) {
  if (divisor == 1) return 0;
  const Split parts = split(index, divisor);
  if (parts.exact) return parts.low;
  if (const std::optional<Split> inner = split_by_factor(parts.low, divisor)) {
    return inner->high % (divisor / inner->divisor) * inner->divisor + inner->low;
  }
  const Atom* atom = parts.low.as_atom();
  if (atom != nullptr && atom->kind == Kind::kRemainder && atom->divisor % divisor == 0) {
    return atom->operand % divisor;
  }
  return pool_of(index).intern(Kind::kRemainder, parts.low, divisor, below(divisor));
}

const Atom* IndexPool::add(Atom atom) {
  atom.id = static_cast<int>(atoms_.size());
  atom.length = std::min<int64_t>(1 + atom.operand.length(), INT32_MAX);
  atom.pool = this;
  return &atoms_.emplace_back(std::move(atom));
}

Index IndexPool::variable(Range range) {
  if (range.lo >= range.hi) return range.lo;
  return Index({add({.range = range}), 1});
}

Indices IndexPool::variables(std::span<const int64_t> dims) {
  Indices result;
  for (const int64_t dim : dims) result.push_back(variable(below(dim)));
  return result;
}

Index IndexPool::intern(Kind kind, const Index& operand, int64_t divisor, Range range) {
  const uint64_t hash = hash_combine(operand.hash(), divisor);
  const auto [first, last] = by_hash_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    const Atom* atom = entry->second;
    if (atom->kind == kind && atom->divisor == divisor && atom->range == range &&
        atom->operand == operand) {
      return Index({atom, 1});
    }
  }
  const Atom* atom = add({kind, operand, divisor, range});
  by_hash_.emplace(hash, atom);
  return Index({atom, 1});
}

Index assume(const Index& index, Range range) {
  const Range known = index.range();
  if (range.contains(known)) return index;
  const Range both{std::max(known.lo, range.lo), std::min(known.hi, range.hi)};
  if (both.lo >= both.hi) return std::min(both.lo, range.hi);
  return pool_of(index).intern(Kind::kAssumed, index, 1, both);
}

Index resolve(const Index& index) { return rebuild(index, nullptr, 0); }

Index substitute(const Index& index, const Index& variable, const Index& value) {
  return rebuild(index, variable.as_atom(), value);
}

bool any_variable(const Index& index, const std::function<bool(const Atom&)>& test) {
  return std::any_of(index.terms().begin(), index.terms().end(), [&](const Index::Term& term) {
    return term.atom->kind == Kind::kVariable ? test(*term.atom)
                                              : any_variable(term.atom->operand, test);
  });
}

bool depends_on(const Index& index, const Index& variable) {
  return any_variable(index, [&](const Atom& atom) { return &atom == variable.as_atom(); });
}

int64_t stride_along(const Index& index, const Index& variable) {
  for (const Index::Term& term : index.terms()) {
    if (term.atom == variable.as_atom()) return term.scale;
  }
  return 0;
}

int64_t known_multiple(const Index& index) {
  int64_t multiple = std::gcd(int64_t{1} << 20, index.constant());
  for (const Index::Term& term : index.terms()) multiple = std::gcd(multiple, term.scale);
  return multiple;
}

Index linearize(std::span<const Index> indices, std::span<const int64_t> dims) {
  Index position;
  for (size_t i = 0; i < dims.size(); ++i) position = position * dims[i] + indices[i];
  return recombine(position);
}

Indices delinearize(const Index& position, std::span<const int64_t> dims) {
  Indices indices(dims.size());
  int64_t stride = 1;
  for (size_t i = dims.size(); i-- > 0;) {
    indices[i] = position / stride % dims[i];
    stride *= dims[i];
  }
  return indices;
}

}  // namespace jaxe::kernel
