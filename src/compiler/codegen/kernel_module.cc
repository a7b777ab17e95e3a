#include "compiler/codegen/kernel_module.h"

#include <algorithm>

#include "compiler/kernel/memory.h"

namespace jaxe::codegen {

int32_t KernelModule::add(const kernel::Function& function, std::vector<int32_t> callees) {
  Function made{print_function(function), std::move(callees), function.cycles};
  std::vector<bool> is_written(function.buffers.size());
  for (const kernel::Node& node : function.nodes) {
    if (node.op == kernel::Op::kStore || node.op == kernel::Op::kAddress)
      is_written[node.immediate] = true;
    made.is_callable &= node.callee != "get_group_id";
  }
  for (const kernel::Buffer& buffer : function.buffers) {
    if (buffer.space == kernel::Space::kGlobal) made.writes.push_back(is_written[buffer.id]);
  }
  return add(std::move(made));
}

int32_t KernelModule::add(Function function) {
  const auto [entry, is_new] =
      numbers_.try_emplace(function.printed.name, static_cast<int32_t>(functions_.size()));
  if (is_new) functions_.push_back(std::move(function));
  return entry->second;
}

bool KernelModule::call(kernel::Builder& caller, int32_t number, kernel::Value task,
                        kernel::Value tasks, const std::vector<kernel::Value>& pointers) const {
  const kernel::PrintedFunction& callee = at(number).printed;
  const KernelAttributes& wanted = callee.attributes;
  const KernelAttributes& given = caller.function().attributes;
  if (wanted.group_size != given.group_size ||
      (wanted.sub_group_size != 0 && given.sub_group_size != 0 &&
       wanted.sub_group_size != given.sub_group_size)) {
    return false;
  }
  if (wanted.sub_group_size != 0) caller.require_sub_group(wanted.sub_group_size);
  caller.use(wanted.features);
  caller.scope([&] {
    std::vector<kernel::Value> arguments{task, tasks};
    arguments.insert(arguments.end(), pointers.begin(), pointers.end());
    if (wanted.local_bytes > 0) {
      arguments.push_back(address(
          caller, caller.allocate(DType::kS8, wanted.local_bytes, kernel::Space::kLocal), 0));
    }
    caller.invoke(callee.name, arguments, kernel::Scope::kWorkGroup);
  });
  return true;
}

void KernelModule::list_with_callees(int32_t number,
                                     std::vector<const kernel::PrintedFunction*>& list) const {
  if (std::ranges::count(list, &at(number).printed) > 0) return;
  for (const int32_t callee : at(number).callees) list_with_callees(callee, list);
  list.push_back(&at(number).printed);
}

program::Kernel KernelModule::kernel(int32_t number) const {
  std::vector<const kernel::PrintedFunction*> functions;
  list_with_callees(number, functions);
  auto [name, source] = print_kernel(functions);
  return {std::move(name), std::move(source), at(number).printed.attributes};
}

}  // namespace jaxe::codegen
