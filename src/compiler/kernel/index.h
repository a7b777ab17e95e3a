// Symbolic index arithmetic. An index is a constant plus a sum of scaled atoms, kept in a canonical
// form, so equal indices compare equal and a reshape followed by its inverse costs nothing.
// Division rounds down, and a remainder is never negative.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

namespace jaxe::kernel {

// Both ends are included.
struct Range {
  int64_t lo = 0;
  int64_t hi = 0;

  bool contains(Range other) const { return lo <= other.lo && other.hi <= hi; }
  bool operator==(const Range&) const = default;
};

// The valid positions along a dimension.
inline Range below(int64_t size) { return {0, size - 1}; }

struct Atom;

class Index {
 public:
  struct Term {
    const Atom* atom;
    int64_t scale;
    bool operator==(const Term&) const = default;
  };

  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Index(Term term) : terms_{term} {}

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  // The atom, if the index is exactly one.
  const Atom* as_atom() const;
  Range range() const;
  uint64_t hash() const;
  // The atoms in it when it is written out, each as often as it occurs.
  int64_t length() const;

  bool operator==(const Index&) const = default;
  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(Index index, int64_t factor);

 private:
  std::vector<Term> terms_;  // by ascending atom id, with no zero scale
  int64_t constant_ = 0;
};

using Indices = std::vector<Index>;

inline Index operator-(const Index& a, const Index& b) { return a + b * -1; }
Index operator/(const Index& index, int64_t divisor);
Index operator%(const Index& index, int64_t divisor);

class IndexPool;

struct Atom {
  enum class Kind : uint8_t { kVariable, kAssumed, kQuotient, kRemainder };

  Kind kind = Kind::kVariable;
  Index operand;
  int64_t divisor = 1;
  Range range;
  int64_t length = 1;
  int id = 0;
  IndexPool* pool = nullptr;
};

// Owns the atoms of a set of indices, and gives equal ones one address.
class IndexPool {
 public:
  Index variable(Range range);
  // One new variable for each dimension.
  Indices variables(std::span<const int64_t> dims);
  Index intern(Atom::Kind kind, const Index& operand, int64_t divisor, Range range);

 private:
  const Atom* add(Atom atom);

  std::deque<Atom> atoms_;
  std::unordered_multimap<uint64_t, const Atom*> by_hash_;
};

// Equals `index` wherever that lies in `range`, and is simplified as if it always did. It is for
// values that are thrown away otherwise: under padding, or in the spare lanes of a last vector.
Index assume(const Index& index, Range range);
// Forgets all assumptions, so that the range is that of the values really taken.
Index resolve(const Index& index);
// Resolves the index, with `value` in the place of `variable`.
Index substitute(const Index& index, const Index& variable, const Index& value);
bool any_variable(const Index& index, const std::function<bool(const Atom&)>& test);
bool depends_on(const Index& index, const Index& variable);
// The variable's own scale in the index, or zero.
int64_t stride_along(const Index& index, const Index& variable);

// The largest power of two, up to 2^20, that the index is sure to be a multiple of.
int64_t known_multiple(const Index& index);

// Between an index for each dimension and the position in row-major order.
Index linearize(std::span<const Index> indices, std::span<const int64_t> dims);
Indices delinearize(const Index& position, std::span<const int64_t> dims);

}  // namespace jaxe::kernel
