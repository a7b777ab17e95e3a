// A 128-bit content hash, stable across processes, for naming kernels and checking cache entries.
// It guards against accidents, not against someone who crafts collisions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace jaxe {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  std::string hex() const;
  bool operator==(const Digest&) const = default;
};

Digest digest_of(std::string_view bytes);

// For in-memory hash tables.
constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  seed = (seed ^ value) * 0x9e3779b97f4a7c15;
  return seed ^ (seed >> 29);
}

}  // namespace jaxe
