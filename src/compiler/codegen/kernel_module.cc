#include "compiler/codegen/kernel_module.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/kernel/printer.h"

namespace jaxe::codegen {

KernelModule::KernelModule(const Target& target)
    : group_size_(is_gpu(target) ? gpu::kGroupSize : 1) {}

int32_t KernelModule::add(Function function) {
  function.name = "f" + digest_of(function.text).hex();
  const auto [entry, is_new] =
      numbers_.try_emplace(function.name, static_cast<int32_t>(functions_.size()));
  if (is_new) functions_.push_back(std::move(function));
  return entry->second;
}

int32_t KernelModule::add(const kernel::Function& function) {
  const auto is_global = [](const kernel::Buffer& buffer) {
    return buffer.space == kernel::Space::kGlobal;
  };
  const size_t buffers = std::count_if(function.buffers.begin(), function.buffers.end(), is_global);
  return add(Function{.text = print_function(function),
                      .buffer_count = buffers,
                      .attributes = function.attributes,
                      .cycles = function.cycles});
}

int32_t KernelModule::add_for_share(int32_t number) {
  Function function = at(number);
  std::string parameters = "(int task, int tasks";
  std::string call = function.name + "(((__global int*)share)[0] + task, ((__global int*)share)[1]";
  for (size_t i = 0; i < function.buffer_count; ++i) {
    parameters += concat(", __global char* a", i);
    call += concat(", a", i);
  }
  const bool has_local = function.attributes.local_bytes > 0;
  function.text =
      concat(parameters, ", __global char* share", has_local ? ", __local char* shared" : "",
             ") {\n  ", call, has_local ? ", shared" : "", ");\n}\n");
  ++function.buffer_count;
  function.callees.push_back(number);
  return add(std::move(function));
}

program::Kernel KernelModule::kernel(int32_t number) const {
  std::string source(kernel::prelude());
  // Kernels that are built together may share functions.
  const auto define = [&](const std::string& name, const std::string& text) {
    source += concat("#ifndef HAS_", name, "\n#define HAS_", name, '\n', text, "#endif\n");
  };
  const Function& entry = at(number);
  for (const auto& [name, text] : entry.attributes.definitions) define(name, text);
  std::vector<int32_t> needed = entry.callees;
  needed.push_back(number);
  for (const int32_t each : needed) {
    define(at(each).name,
           concat("static __attribute__((always_inline)) void ", at(each).name, at(each).text));
  }

  std::vector<std::string> parameters;
  std::string body = concat("  ", entry.name, "(get_group_id(0), get_num_groups(0)");
  for (size_t i = 0; i < entry.buffer_count; ++i) {
    parameters.push_back(concat("__global char* a", i));
    body += concat(", a", i);
  }
  if (const int64_t bytes = entry.attributes.local_bytes; bytes > 0) {
    body = concat("  __local ulong2 shared[", ceil_div(bytes, 16), "];\n", body,
                  ", (__local char*)shared");
  }
  std::string head = group_size_ == 1 ? "KERNEL"
                                      : concat("__kernel __attribute__((reqd_work_group_size(",
                                               group_size_, ", 1, 1)))");
  if (entry.attributes.sub_group != 0)
    head += concat(" __attribute__((intel_reqd_sub_group_size(", entry.attributes.sub_group, ")))");
  const std::string name = "k" + digest_of(source + head + body).hex();
  source += concat(head, " void ", name, '(', join(parameters, ", "), ") {\n", body, ");\n}\n");
  return {name, source};
}

}  // namespace jaxe::codegen
