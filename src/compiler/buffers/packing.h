// Lays blocks of memory out in one arena, so that no two that are alive together overlap.
#pragma once

#include <cstdint>
#include <vector>

namespace jaxe::compiler {

struct Block {
  int64_t bytes = 0;
  // The first and the last step at which it is alive.
  int first = 0;
  int last = 0;
};

struct Packing {
  std::vector<int64_t> offsets;  // multiples of program::kAlignment
  int64_t bytes = 0;
};

Packing pack(std::vector<Block> blocks);

}  // namespace jaxe::compiler
