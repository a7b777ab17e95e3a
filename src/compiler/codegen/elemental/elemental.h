// Evaluates fused HLO one element, or one vector of elements, at a time. Data movement becomes
// index arithmetic, and an element that is needed twice is computed once. Both schedules share
// this.
#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/fusion/indexing.h"
#include "compiler/kernel/numbers.h"

namespace jaxe::codegen {

using fusion::innermost_dim;
using kernel::Array;
using kernel::Builder;
using kernel::Index;
using kernel::Indices;
using kernel::Number;
using kernel::Numbers;
using kernel::Value;

class Elemental {
 public:
  explicit Elemental(Builder& builder) : builder_(builder) {}

  Builder& builder() const { return builder_; }

  void bind(const hlo::Instruction& parameter, const Array& array);
  // Gives the instruction this value at whatever index it is next asked for.
  void bind(const hlo::Instruction& instruction, const Numbers& numbers);

  // Supplies its value at one index, which came by another way.
  void remember(const hlo::Instruction& instruction, const Indices& index, const Numbers& numbers);

  Number at(const hlo::Instruction& instruction, const Indices& index) {
    return all_at(instruction, index)[0];
  }
  // One number for each array of the instruction's result.
  Numbers all_at(const hlo::Instruction& instruction, const Indices& index);
  // Of `count` operands from `first` on.
  Numbers operands_at(const hlo::Instruction& instruction, size_t first, size_t count,
                      const Indices& index);

  // If the instruction is only a view of an array in memory: the element's position there.
  std::optional<Index> position_in_memory(const hlo::Instruction& instruction, Indices index) const;

  struct Source {
    Array array;
    Index position;
    bool is_view = true;  // and no other op lies between
  };
  // The element in the largest array that this one is made from, one for one.
  std::optional<Source> largest_source(const hlo::Instruction& instruction, const Indices& index,
                                       const fusion::StartReader& read_start) const;

  // A start index, as a 32- or 64-bit integer.
  Value start_at(const hlo::Instruction& source, const Indices& index);
  fusion::StartReader start_reader();
  Value holds(const fusion::Guarded& guarded) const;

 private:
  struct Known {
    const hlo::Instruction* instruction;
    Index position;
    Numbers numbers;
  };

  Numbers evaluate(const hlo::Instruction& instruction, const Indices& index);
  Number choose(const hlo::Instruction& select, const Indices& index);
  Number concatenate(const hlo::Instruction& instruction, const Indices& index);
  Number reinterpret(const hlo::Instruction& instruction, const Indices& index);

  Builder& builder_;
  std::unordered_map<const hlo::Instruction*, Array> arrays_;
  std::unordered_map<const hlo::Instruction*, Numbers> bound_;
  std::unordered_multimap<uint64_t, Known> known_;
};

// Applies a combiner or comparator to each lane.
Numbers call(const hlo::Computation& computation, const Numbers& first, const Numbers& rest = {});
// Whether a sort puts the elements `a` strictly before the elements `b`.
Value precedes(const hlo::Instruction& sort, const Numbers& a, const Numbers& b);

}  // namespace jaxe::codegen
