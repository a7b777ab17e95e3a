// Executables as bytes, for JAX's persistent cache and for users.
//
// The bytes hold the program with its kernels' sources, and the kernels' binaries as well. A device
// that cannot load those, such as one with another driver, builds the sources.

#include "base/archive.h"
#include "pjrt/api.h"
#include "pjrt/executable.h"

namespace jaxe::pjrt {
namespace {

struct DeserializeArgs {
  Header header;
  Client* client;
  Text bytes;
  LoadedExecutable* executable;
  Text options;  // in place of those that it was compiled with
};

std::string serialize(const Executable& executable) {
  const Compiled& compiled = *executable.compiled;
  runtime::KernelBinaries binaries;
  if (const auto loaded = executable.loaded.lock()) binaries = loaded->kernel_binaries();
  archive::Writer write;
  write(*compiled.program, compiled.optimized_module, compiled.options, compiled.fingerprint,
        compiled.architecture, binaries);
  return write.seal();
}

std::unique_ptr<LoadedExecutable> deserialize(const Client& client, std::string_view bytes,
                                              std::string_view options) {
  auto program = std::make_shared<program::Program>();
  Compiled compiled{program};
  runtime::KernelBinaries binaries;
  archive::Reader read(bytes, "the serialised executable");
  read(*program, compiled.optimized_module, compiled.options, compiled.fingerprint,
       compiled.architecture, binaries);
  if (!options.empty()) compiled.options = options;
  return load(client, std::move(compiled), binaries);
}

}  // namespace

void define_serialization_entries(Api& api) {
  api.define("Executable_Serialize", [](Query<Executable, OwnedText>& args) {
    args.answer = OwnedText(serialize(*args.self));
  });
  api.define("Executable_DeserializeAndLoad", [](DeserializeArgs& args) {
    const std::string_view options = has_field(args, args.options) ? args.options.view() : "";
    args.executable = deserialize(*args.client, args.bytes.view(), options).release();
  });
}

}  // namespace jaxe::pjrt
