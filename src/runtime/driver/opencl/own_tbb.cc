#include "runtime/driver/opencl/own_tbb.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <filesystem>

#include "base/error.h"

namespace jaxe::driver::opencl {
namespace {

constexpr const char* kTbb = "libtbb.so.12";
constexpr const char* kTbbSymbol = "TBB_runtime_version";

// A shared object that only needs two others. The second then finds its symbols in the first,
// before it looks in those that it names itself.
std::string object_needing(const std::string& first, const std::string& second) {
  struct Object {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Dyn dynamic[6];
    Elf64_Sym no_symbol;
  };
  const std::string names = concat('\0', first, '\0', second, '\0');
  const size_t size = sizeof(Object) + names.size();
  constexpr size_t kDynamic = offsetof(Object, dynamic);
  constexpr uint32_t kAccess = PF_R | PF_W;
  const Object object{.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                             ELFDATA2LSB, EV_CURRENT},
                                 .e_type = ET_DYN,
                                 .e_machine = EM_X86_64,
                                 .e_version = EV_CURRENT,
                                 .e_phoff = offsetof(Object, segments),
                                 .e_ehsize = sizeof(Elf64_Ehdr),
                                 .e_phentsize = sizeof(Elf64_Phdr),
                                 .e_phnum = 3},
                      .segments = {{PT_LOAD, kAccess, 0, 0, 0, size, size, 4096},
                                   {PT_DYNAMIC, kAccess, kDynamic, kDynamic, kDynamic,
                                    sizeof object.dynamic, sizeof object.dynamic, 8},
                                   {PT_GNU_STACK, kAccess}},
                      .dynamic = {{DT_NEEDED, {1}},
                                  {DT_NEEDED, {first.size() + 2}},
                                  {DT_STRTAB, {sizeof(Object)}},
                                  {DT_STRSZ, {names.size()}},
                                  {DT_SYMTAB, {offsetof(Object, no_symbol)}},
                                  {DT_NULL}}};
  return std::string(reinterpret_cast<const char*>(&object), sizeof object) + names;
}

bool load(const std::string& object) {
  // It stays open: the linker knows the object by this number.
  const int file = memfd_create("jaxe-tbb", MFD_CLOEXEC);
  return write(file, object.data(), object.size()) == std::ssize(object) &&
         dlopen(concat("/proc/self/fd/", file).c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr;
}

}  // namespace

void load_with_own_tbb(const std::string& runtime) {
  void* loaded = dlopen(kTbb, RTLD_LAZY | RTLD_NOLOAD);
  const std::string own = std::filesystem::path(runtime).replace_filename(kTbb);
  Dl_info other{};
  if (!loaded || dladdr(dlsym(loaded, kTbbSymbol), &other) == 0 || access(own.c_str(), R_OK) != 0 ||
      dlopen(runtime.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    return;
  }
  if (std::strstr(dlerror(), "tbb") == nullptr) return;
  // A global one would still come first, and the runtime would mix the two.
  if (dlsym(RTLD_DEFAULT, kTbbSymbol) == nullptr && load(object_needing(own, runtime))) return;
  fail(ErrorCode::kFailedPrecondition, "this process has loaded ", other.dli_fname,
       ", which is too old for the CPU runtime. Call jax.devices() before the import that loads "
       "it, or set LD_PRELOAD=",
       own);
}

}  // namespace jaxe::driver::opencl
