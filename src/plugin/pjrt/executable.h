// PJRT_Executable: a compiled program, with the arrays that answers about it point into.
#pragma once

#include <memory>
#include <vector>

#include "plugin/service/compile.h"

namespace jaxe::pjrt {

// PJRT_Layouts_MemoryLayout.
struct Layout {
  int64_t rank = 0;
  Dims minor_to_major;  // empty for row-major
};

// Texts as the entries return them: starts and sizes apart.
struct TextList {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
};

struct Executable {
  explicit Executable(const LoadedExecutable& source);

  const program::Program& program() const { return *compiled->program; }

  // Of the parameters or of the results.
  struct Ports {
    Ports(const std::vector<program::Port>& ports, const std::vector<std::string>& sharding_protos);

    std::vector<ElementType> types;
    Dims dims;
    std::vector<size_t> ranks;
    TextList memory_kinds;
    TextList shardings;
    std::vector<Layout> owned_layouts;
    std::vector<const Layout*> layouts;
  };

  std::shared_ptr<const Compiled> compiled;
  std::weak_ptr<const runtime::Executable> loaded;  // for the binaries of its kernels
  Ports parameters;
  Ports results;
  std::vector<NamedValue> costs;
};

}  // namespace jaxe::pjrt
