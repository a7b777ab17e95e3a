#include "runtime/driver/opencl/child_test.h"

#include <sys/resource.h>

#include "base/archive.h"
#include "base/error.h"
#include "runtime/driver/build_process.h"
#include "runtime/driver/parallel_builder.h"

namespace jaxe::driver::opencl {

constexpr std::chrono::seconds kPatienceForStart{30};
constexpr std::chrono::seconds kPatienceForTest{5};

std::string ask_child(const ChildTest& test, Builder& builder, const std::string& library,
                      const CachePlace& place) {
  const DiskCache cache(place, "drivers", builder.binary_format());
  // Another build of jaxe may do it in another way.
  const std::string key = digest_of(concat(archive::build_identity(), library, test.flag)).hex();
  if (const std::optional<DiskCache::Batch> known = cache.find(key)) return known->binary;

  const BuildProcess child({build_program_path(), library, test.flag});
  load_compiler(builder);
  if (child.await_message(kPatienceForStart) != builder.binary_format())
    return concat("the program that tests ", test.subject, " did not run (", build_program_path(),
                  ")");
  std::string fault =
      child.await_message(kPatienceForTest).value_or(test.subject + " crashed or hung");
  cache.store({{key}, fault});
  return fault;
}

void answer_parent(const ChildTest& test, Device& device, const std::function<bool()>& is_right) {
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  tell_parent(device.builder().binary_format());
  try {
    tell_parent(is_right() ? "" : test.subject + " gave wrong values");
  } catch (const Error& error) {
    tell_parent(error.what());
  }
}

}  // namespace jaxe::driver::opencl
