#include "runtime/driver/library.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/driver/level_zero/api.h"
#include "runtime/driver/opencl/api.h"

namespace jaxe::driver {
namespace {

template <typename Status>
Status count_release(void* count) {
  ++*static_cast<int*>(count);
  return 0;
}

TEST(Library, LeavesTheObjectsOfEveryApiToTheParentOfAFork) {
  const Library any("libm.so.6");
  int releases = 0;
  opencl::Owned program(&releases, count_release<opencl::Status>);
  level_zero::Owned module(&releases, count_release<level_zero::Result>);
  const pid_t child = fork();
  program.reset();
  module.reset();
  if (child == 0) _exit(releases);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(releases, 2);
}

}  // namespace
}  // namespace jaxe::driver
