#include "compiler/hlo/tuples.h"

namespace jaxe::hlo {

int64_t leaf_count(const Shape& shape) {
  int64_t count = shape.is_tuple() ? 0 : 1;
  for (const Shape& element : shape.elements) count += leaf_count(element);
  return count;
}

const Shape* shape_at(const Shape& shape, const TuplePath& path) {
  const Shape* inner = &shape;
  for (const int64_t index : path) {
    if (index < 0 || index >= std::ssize(inner->elements)) return nullptr;
    inner = &inner->elements[index];
  }
  return inner;
}

int64_t first_leaf(const Shape& shape, const TuplePath& path) {
  int64_t position = 0;
  const Shape* inner = &shape;
  for (const int64_t index : path) {
    for (int64_t i = 0; i < index; ++i) position += leaf_count(inner->elements[i]);
    inner = &inner->elements[index];
  }
  return position;
}

}  // namespace jaxe::hlo
