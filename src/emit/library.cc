#include "emit/library.h"

#include "base/hash.h"
#include "base/text.h"
#include "kernel/printer.h"

namespace jaxe::emit {

int32_t Library::add(Function function) {
  function.name = "f" + digest_of(function.text).hex();
  const auto [entry, is_new] =
      numbers_.try_emplace(function.name, static_cast<int32_t>(functions_.size()));
  if (is_new) functions_.push_back(std::move(function));
  return entry->second;
}

program::Kernel Library::kernel(int32_t number) const {
  std::string source(kernel::prelude());
  const Function& entry = at(number);
  std::vector<int32_t> needed = entry.callees;
  needed.push_back(number);
  // Kernels that are built together may share functions.
  for (const int32_t each : needed) {
    const Function& function = at(each);
    source += concat("#ifndef HAS_", function.name, "\n#define HAS_", function.name,
                     "\nstatic __attribute__((always_inline)) void ", function.name, function.text,
                     "#endif\n");
  }
  std::vector<std::string> parameters;
  std::string arguments;
  for (size_t i = 0; i < entry.buffer_count; ++i) {
    parameters.push_back(concat("__global char* a", i));
    arguments += concat(", a", i);
  }
  const std::string name = "k" + digest_of(source).hex();
  source += concat("KERNEL void ", name, '(', join(parameters, ", "), ") {\n  ", entry.name,
                   "(get_global_id(0), get_global_size(0)", arguments, ");\n}\n");
  return {name, source};
}

}  // namespace jaxe::emit
