// Work-items that work on one small matrix together. A work-group holds one team or many. Their
// matrices lie column by column in local memory, or in scratch memory where one is too large.
#pragma once

#include <functional>

#include "compiler/codegen/fusion_context.h"
#include "compiler/tile/reduce.h"

namespace jaxe::codegen::gpu {

struct TeamMatrix {
  Builder* builder = nullptr;
  Array array;
  Index first;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;

  Number at(const Index& row, const Index& column = 0) const {
    return array.load(*builder, first + column * pitch + row);
  }
  void set(const Index& row, const Index& column, const Number& number) const {
    array.store(first + column * pitch + row, number);
  }
};

class Teams {
 public:
  using Visitor = std::function<void(const Index& row, const Index& column)>;

  // There is a team for each task, with a matrix of each of these shapes of rank two.
  Teams(const FusionContext& context, int64_t tasks, const std::vector<Shape>& shapes);

  // A spare team repeats the last task, so the body must store its results through when_real().
  void for_each_task(const std::function<void(const Index&, const std::vector<TeamMatrix>&)>& body);
  void when_real(const Builder::Body& body) const;

  int64_t size() const { return size_; }
  Index member() const;
  // The members share these out. None is followed by a barrier.
  void for_each(int64_t count, const Builder::LoopBody& body) const { for_each(0, count, body); }
  void for_each(const Index& begin, int64_t end, const Builder::LoopBody& body) const;
  // Neighbours take neighbouring columns, as they lie in the operands and results.
  void for_each_element(int64_t rows, int64_t columns, const Visitor& body) const;
  // The elements below and to the right of this one.
  void for_each_beyond(const TeamMatrix& matrix, const Index& row, const Index& column,
                       const Visitor& body) const;

  void synchronize() const;
  // Among each `count` neighbouring members.
  Numbers all_reduce(const Numbers& own, int64_t count, const tile::Combiner& combine) const;

 private:
  const FusionContext& context_;
  Builder& builder_;
  int64_t tasks_;
  std::vector<Shape> shapes_;
  int64_t size_;
  bool is_local_;
  Index task_;
};

}  // namespace jaxe::codegen::gpu
