// Runs part of the compiler on an HloModuleProto, from standard input to standard output, so that
// the Python tests can let the real XLA judge the result.
#include <iostream>
#include <iterator>
#include <string>

#include "base/error.h"
#include "compiler/compiler.h"
#include "compiler/hlo/proto/proto.h"
#include "compiler/hlo/verifier.h"
#include "compiler/passes/passes.h"

namespace {

std::string process(const std::string& mode, const std::string& proto) {
  using namespace jaxe;
  if (mode == "compile") return compiler::compile(proto, {}).optimized_module;
  const auto module = hlo::import_module(proto);
  hlo::verify(*module);
  if (mode == "passes") {
    passes::prepare_for_fusion(*module, {}, passes::Effort::kFull,
                               [](std::string_view, const hlo::Module& each) { verify(each); });
  } else if (mode != "copy") {
    invalid("usage: hlo_tool copy|passes|compile");
  }
  return hlo::export_module(*module);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    std::cout << process(count == 2 ? arguments[1] : "",
                         {std::istreambuf_iterator<char>(std::cin), {}});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
