// The functions that one program's kernels are made of, each kept once, and the source of a kernel
// that runs one of them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/target.h"
#include "compiler/kernel/ir.h"
#include "program/program.h"

namespace jaxe::codegen {

class KernelModule {
 public:
  struct Function {
    std::string name;  // from a hash of the text
    std::string text;  // in the form that kernel::print_function gives
    size_t buffer_count = 0;
    kernel::Attributes attributes;  // with those of its callees
    std::vector<int32_t> callees;
    double cycles = 0;  // a rough estimate, for one core or work-item
  };

  explicit KernelModule(const Target& target);

  // The work-items in each task.
  int64_t group_size() const { return group_size_; }

  // Returns the function's number. It fills in the name.
  int32_t add(Function function);
  int32_t add(const kernel::Function& function);
  // A function that does only some of the tasks of another. One more buffer holds two ints: the
  // number of its first task, and the count of all.
  int32_t add_for_share(int32_t number);
  const Function& at(int32_t number) const { return functions_.at(number); }

  program::Kernel kernel(int32_t number) const;

 private:
  int64_t group_size_;
  std::vector<Function> functions_;
  std::unordered_map<std::string, int32_t> numbers_;
};

}  // namespace jaxe::codegen
