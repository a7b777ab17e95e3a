// libFuzzer's entry to the code that reads bytes from outside. The first byte picks the reader.
// Each may raise an Error, and nothing else. Checksums are made right, to get past them.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/archive.h"
#include "base/hash.h"
#include "compiler/call_attributes.h"
#include "hlo/printer.h"
#include "hlo/proto.h"
#include "hlo/verifier.h"
#include "program/inspect.h"
#include "runtime/disk_cache.h"

namespace jaxe {
namespace {

void read_module(std::string_view bytes) {
  const auto module = hlo::import_module(bytes);
  hlo::verify(*module);
  to_string(*module);
  hlo::export_module(*module);
}

void read_attributes(std::string_view bytes) { compiler::parse_call_attributes(bytes); }

void read_executable(std::string_view bytes) {
  const std::string sealed =
      concat("jaxe", archive::build_identity(), digest_of(bytes).hex(), bytes);
  program::Program program;
  archive::Reader(sealed, "the input")(program);
  verify(program);
}

void read_cache_entry(std::string_view bytes) {
  static const runtime::DiskCache cache({"cache", int64_t{1} << 30}, "kernels", "");
  static const std::filesystem::path entry = [] {
    cache.store({{"key"}, ""});
    return std::filesystem::directory_iterator("cache")->path() / "key";
  }();
  std::ofstream(entry) << digest_of(bytes).hex() << bytes;
  try {
    cache.find("key");
  } catch (const Error&) {
    std::abort();  // a damaged entry is only a miss
  }
}

constexpr void (*kReaders[])(std::string_view) = {read_module, read_attributes, read_executable,
                                                  read_cache_entry};

}  // namespace
}  // namespace jaxe

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  try {
    jaxe::kReaders[data[0] % std::size(jaxe::kReaders)](
        {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const jaxe::Error&) {
    // Refusing is right.
  }
  return 0;
}
