#include "plugin/service/serialization.h"

#include "base/archive.h"
#include "plugin/pjrt/api.h"
#include "plugin/pjrt/executable.h"

namespace jaxe::pjrt {
namespace {

struct DeserializeArgs {
  Header header;
  Client* client;
  Text bytes;
  LoadedExecutable* executable;
  Text options;  // in place of those that it was compiled with
};

}  // namespace

std::string serialize(const Compiled& compiled, const runtime::KernelBinaries& binaries) {
  archive::Writer write;
  write(*compiled.program, compiled.optimized_module, compiled.options, compiled.fingerprint,
        compiled.architecture, compiled.parameter_shardings, compiled.result_shardings, binaries);
  return write.seal();
}

Deserialized deserialize(std::string_view bytes) {
  const auto program = std::make_shared<program::Program>();
  Deserialized result{{program}};
  Compiled& compiled = result.compiled;
  archive::Reader read(bytes, "the serialised executable");
  read(*program, compiled.optimized_module, compiled.options, compiled.fingerprint,
       compiled.architecture, compiled.parameter_shardings, compiled.result_shardings,
       result.binaries);
  return result;
}

void define_serialization_entries(Api& api) {
  api.define("Executable_Serialize", [](Query<Executable, OwnedText>& args) {
    const auto loaded = args.self->loaded.lock();
    args.answer = OwnedText(serialize(
        *args.self->compiled, loaded ? loaded->kernel_binaries() : runtime::KernelBinaries()));
  });
  api.define("Executable_DeserializeAndLoad", [](DeserializeArgs& args) {
    auto [compiled, binaries] = deserialize(args.bytes.view());
    if (has_field(args, args.options) && args.options.size > 0)
      compiled.options = args.options.view();
    args.executable = load(*args.client, std::move(compiled), binaries).release();
  });
}

}  // namespace jaxe::pjrt
