#include "compiler/codegen/dynamic/strided_form.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/fusion/contraction.h"
#include "compiler/fusion/indexing.h"

namespace jaxe::codegen {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using kernel::Index;
using kernel::Indices;

class Analysis {
 public:
  std::optional<StridedForm> run(const Instruction& root) {
    const Indices at = add_loops(fusion::result_dims(root));
    form_.result_rank = form_.extents.size();
    if (!visit(root, at)) return std::nullopt;
    for (StridedForm::Access& access : form_.accesses) access.strides.resize(form_.extents.size());
    for (size_t loop = form_.extents.size() - 1; loop > 0; --loop) {
      if (loop != form_.result_rank) merge_into_previous(loop);
    }
    return form_;
  }

 private:
  Indices add_loops(const Dims& dims) {
    Indices indices = pool_.variables(dims);
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (dims[dim] > 1) add_loop(dims[dim], indices[dim].as_atom());
    }
    if (product(dims) == 1) add_loop(1, nullptr);
    return indices;
  }

  void add_loop(int64_t extent, const kernel::Atom* counter) {
    form_.extents.push_back(extent);
    counters_.push_back(counter);
  }

  bool add_access(const Instruction& leaf, const Index& position) {
    StridedForm::Access access{&leaf, position.constant(), Dims(counters_.size())};
    for (const Index::Term& term : position.terms()) {
      const auto counter = std::find(counters_.begin(), counters_.end(), term.atom);
      if (counter == counters_.end()) return false;
      access.strides[counter - counters_.begin()] = term.scale;
    }
    form_.accesses.push_back(std::move(access));
    return true;
  }

  bool visit(const Instruction& instruction, const Indices& at) {
    const Index position = fusion::position_in(instruction, at);
    const auto [known, is_new] = positions_.try_emplace(&instruction, position);
    if (!is_new) return known->second == position;
    if (fusion::is_view(instruction)) {
      const Instruction& source = *instruction.operand(0);
      const Indices there = fusion::source_index(instruction, at, {});
      // Several slices of one array are an access each.
      const bool is_leaf =
          instruction.opcode == Opcode::kSlice && source.opcode == Opcode::kParameter;
      return is_leaf ? add_access(instruction, fusion::position_in(source, there))
                     : visit(source, there);
    }
    switch (instruction.opcode) {
      case Opcode::kParameter:
        return add_access(instruction, position);
      case Opcode::kIota:
        return add_access(instruction, at[instruction.attributes.dimensions[0]]);
      case Opcode::kConstant:
        return instruction.shape.element_count() == 1;
      case Opcode::kDot:
      case Opcode::kReduce:
        return form_.reduction == nullptr && visit_reduction(instruction, at);
      default:
        return (is_elementwise(instruction.opcode) || instruction.opcode == Opcode::kTuple ||
                instruction.opcode == Opcode::kGetTupleElement) &&
               std::ranges::all_of(instruction.operands(),
                                   [&](const Instruction* each) { return visit(*each, at); });
    }
  }

  bool visit_reduction(const Instruction& reduction, const Indices& at) {
    form_.reduction = &reduction;
    const Indices reduced_index = add_loops(fusion::reduced_dims_of(reduction));
    const int count = static_cast<int>(reduction.operands().size());
    const auto index_of = [&](int operand) {
      if (reduction.opcode == Opcode::kDot)
        return fusion::Contraction(reduction).operand_index(operand, at, reduced_index);
      return operand < count / 2 ? fusion::reduced_source(reduction, at, reduced_index).index
                                 : Indices();
    };
    for (int operand = 0; operand < count; ++operand) {
      if (!visit(*reduction.operand(operand), index_of(operand))) return false;
    }
    return true;
  }

  void merge_into_previous(size_t loop) {
    for (const StridedForm::Access& access : form_.accesses) {
      if (access.strides[loop - 1] != access.strides[loop] * form_.extents[loop]) return;
    }
    for (StridedForm::Access& access : form_.accesses)
      access.strides.erase(access.strides.begin() + static_cast<int64_t>(loop) - 1);
    form_.extents[loop - 1] *= form_.extents[loop];
    form_.extents.erase(form_.extents.begin() + static_cast<int64_t>(loop));
    if (loop < form_.result_rank) --form_.result_rank;
  }

  StridedForm form_;
  kernel::IndexPool pool_;
  std::vector<const kernel::Atom*> counters_;  // of each loop
  std::unordered_map<const Instruction*, Index> positions_;
};

}  // namespace

std::optional<StridedForm> strided_form(const hlo::Computation& fused) {
  return Analysis().run(*fused.root());
}

}  // namespace jaxe::codegen
