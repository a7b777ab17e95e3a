#include "base/hash.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace jaxe {
namespace {

// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Invertible for a given word, so two inputs that differ in one word never collide.
void absorb(Digest& state, uint64_t word) {
  state.low = scramble(state.low ^ word) + state.high;
  state.high = std::rotl(state.high, 27) * 0x9e3779b97f4a7c15 + state.low;
}

}  // namespace

std::string Digest::hex() const {
  std::string text;
  for (const uint64_t half : {high, low}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[(half >> shift) & 15];
  }
  return text;
}

Digest digest_of(std::string_view bytes) {
  Digest state{0x243f6a8885a308d3, 0x13198a2e03707344};
  for (size_t at = 0; at < bytes.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min<size_t>(8, bytes.size() - at));
    absorb(state, word);
  }
  absorb(state, bytes.size());
  absorb(state, 0);
  return state;
}

}  // namespace jaxe
