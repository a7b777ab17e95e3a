// The functions that one program's kernels are made of, each kept once, and the kernel that runs
// one of them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/kernel/builder.h"
#include "compiler/kernel/printer.h"
#include "program/program.h"

namespace jaxe::codegen {

class KernelModule {
 public:
  struct Function {
    kernel::PrintedFunction printed;
    std::vector<int32_t> callees;
    double cycles = 0;         // a rough estimate, for one core or work-item
    std::vector<bool> writes;  // for each buffer: whether it may
    bool is_callable = true;   // it knows its task only from its caller
  };

  // Both return the function's number.
  int32_t add(const kernel::Function& function, std::vector<int32_t> callees = {});
  int32_t add(Function function);
  const Function& at(int32_t number) const { return functions_.at(number); }

  // Calls a function from another, which takes on its attributes. Returns false if one kernel
  // cannot have the attributes of both.
  bool call(kernel::Builder& caller, int32_t number, kernel::Value task, kernel::Value tasks,
            const std::vector<kernel::Value>& pointers) const;

  program::Kernel kernel(int32_t number) const;

 private:
  void list_with_callees(int32_t number, std::vector<const kernel::PrintedFunction*>& list) const;

  std::vector<Function> functions_;
  std::unordered_map<std::string, int32_t> numbers_;
};

}  // namespace jaxe::codegen
