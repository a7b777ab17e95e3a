// libFuzzer's entry to the code that reads bytes from outside. The first byte picks the reader.
// Each may raise an Error, and nothing else. Checksums are made right, to get past them.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <utility>

#include "base/archive.h"
#include "base/disk_cache.h"
#include "base/hash.h"
#include "compiler/buffers/call_attributes.h"
#include "compiler/hlo/printer.h"
#include "compiler/hlo/proto/proto.h"
#include "compiler/hlo/verifier.h"
#include "program/inspect.h"
#include "runtime/ipc/service.h"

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
  static const DiskCache cache({"cache", int64_t{1} << 30}, "kernels", "");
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

// The bytes flip bits of a real handle. What still maps must be the exported memory, or its end.
void read_handle(std::string_view bytes) {
  constexpr size_t kSize = 4096;
  ipc::Service& service = ipc::Service::get();
  static const ipc::Handle real = [&] {
    service.init();
    void* block = service.allocate(driver::MemoryKind::kDevice, 0, kSize);
    std::memset(block, 'x', kSize);
    return service.export_memory(block);
  }();
  auto changed = std::bit_cast<std::array<char, sizeof real>>(real);
  for (size_t index = 0; index < std::min(bytes.size(), changed.size()); ++index) {
    changed[index] = static_cast<char>(changed[index] ^ bytes[index]);
  }
  auto handle = std::bit_cast<ipc::Handle>(changed);
  handle.checksum = handle.expected_checksum();
  const std::span<char> mapped = service.map(handle, -1);
  if (std::cmp_not_equal(std::ranges::count(mapped, 'x'), kSize - handle.offset)) std::abort();
  service.imports().unmap(mapped.data());
}

constexpr void (*kReaders[])(std::string_view) = {read_module, read_attributes, read_executable,
                                                  read_cache_entry, read_handle};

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
