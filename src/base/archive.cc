#include "base/archive.h"

#include <link.h>

#include <span>

#include "base/hash.h"

namespace jaxe::archive {
namespace {

constexpr std::string_view kMagic = "jaxe";
constexpr size_t kDigestSize = 32;

// The notes of a loaded file include the linker's hash of its contents.
int append_notes_of_this_file(dl_phdr_info* file, size_t /*size*/, void* result) {
  const auto here = reinterpret_cast<uintptr_t>(&append_notes_of_this_file);
  bool is_this_file = false;
  std::string notes;
  for (const Elf64_Phdr& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
    const uintptr_t start = file->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && here - start < segment.p_memsz) is_this_file = true;
    if (segment.p_type == PT_NOTE) notes.append(reinterpret_cast<char*>(start), segment.p_memsz);
  }
  if (is_this_file) *static_cast<std::string*>(result) += notes;
  return is_this_file;
}

}  // namespace

const std::string& build_identity() {
  static const auto* const identity = [] {
    std::string notes;
    dl_iterate_phdr(append_notes_of_this_file, &notes);
    return new std::string(digest_of(notes).hex());
  }();
  return *identity;
}

std::string Writer::seal() const {
  return concat(kMagic, build_identity(), digest_of(bytes_).hex(), bytes_);
}

Reader::Reader(std::string_view sealed, std::string_view what) : rest_(sealed), what_(what) {
  if (take(kMagic.size()) != kMagic) invalid(what_, " was not written by jaxe");
  if (take(kDigestSize) != build_identity()) {
    fail(ErrorCode::kFailedPrecondition, what_, " was written by another build of jaxe");
  }
  const std::string_view checksum = take(kDigestSize);
  if (checksum != digest_of(rest_).hex()) fail_as_damaged();
}

void Reader::fail_as_damaged() const { fail(ErrorCode::kDataLoss, what_, " is damaged"); }

std::string_view Reader::take(size_t size) {
  if (size > rest_.size()) fail_as_damaged();
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

size_t Reader::count_up_to(size_t most) {
  size_t count = 0;
  read(count);
  if (count > most) fail_as_damaged();
  return count;
}

}  // namespace jaxe::archive
