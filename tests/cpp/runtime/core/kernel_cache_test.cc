#include "runtime/core/kernel_cache.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace jaxe::runtime {
namespace {

namespace fs = std::filesystem;

// Its binary is the names of its kernels.
class ListModule : public driver::Module, public std::enable_shared_from_this<ListModule> {
 public:
  explicit ListModule(std::string_view names) : names_(names) {}

  std::shared_ptr<const driver::Kernel> kernel(const driver::KernelSource& source) const override {
    EXPECT_NE(names_.find(source.name), std::string::npos);
    return {shared_from_this(), &kernel_};
  }

  std::string binary() const override { return names_; }

 private:
  std::string names_;
  driver::Kernel kernel_;
};

struct LoggingBuilder : driver::Builder {
  std::string binary_format() const override { return format; }

  std::shared_ptr<const driver::Module> build(
      std::span<const driver::KernelSource> sources) override {
    std::string names;
    for (const driver::KernelSource& source : sources) names += source.name;
    log += concat("build ", names, ";");
    return std::make_shared<ListModule>(names);
  }

  std::shared_ptr<const driver::Module> load(std::string_view binary) override {
    log += concat("load ", binary, ";");
    return std::make_shared<ListModule>(binary);
  }

  std::string format = "first";
  std::string log;
};

// One kernel for each letter.
Kernels get(KernelCache& cache, std::string_view names) {
  std::vector<driver::KernelSource> sources;
  for (size_t index = 0; index < names.size(); ++index)
    sources.push_back({names.substr(index, 1), ""});
  return cache.get(sources);
}

class KernelCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  // What the builder does for `names` in a new process.
  std::string work_for(std::string_view names) {
    builder.log.clear();
    KernelCache cache(builder, {folder, limit});
    EXPECT_EQ(get(cache, names).size(), names.size());
    return builder.log;
  }

  template <typename Change>
  void change_binaries(Change change) {
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().extension() == ".bin") change(entry.path());
    }
  }

  const std::string folder = concat(testing::TempDir(), "/jaxe-cache-test-", getpid());
  int64_t limit = 1 << 20;
  LoggingBuilder builder;
};

TEST_F(KernelCacheTest, BuildsOnlyMissesAndReleasesWhatNothingUses) {
  KernelCache cache(builder, {});
  Kernels first = get(cache, "aba");
  get(cache, "bc");
  get(cache, "ac");
  first.clear();
  get(cache, "a");
  EXPECT_EQ(builder.log, "build ab;build c;build c;build a;");
}

TEST_F(KernelCacheTest, BuildsKernelsWithOtherOptionsApart) {
  const driver::KernelSource sources[] = {{"a", ""},
                                          {.name = "b", .large_registers = true},
                                          {"c", ""},
                                          {.name = "d", .large_allocations = true}};
  EXPECT_EQ(KernelCache(builder, {}).get(sources).size(), 4U);
  EXPECT_EQ(builder.log, "build ac;build b;build d;");
}

TEST_F(KernelCacheTest, FindsEachKernelOfABatchOnDisk) {
  EXPECT_EQ(work_for("abc"), "build abc;");
  EXPECT_EQ(work_for("cdb"), "load abc;build d;");
  EXPECT_EQ(work_for("da"), "load d;load abc;");
  builder.format = "second";
  EXPECT_EQ(work_for("a"), "build a;");
}

TEST_F(KernelCacheTest, RebuildsWhatIsDamagedMissingOrWritableByOthers) {
  work_for("a");
  change_binaries([](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); });
  EXPECT_EQ(work_for("a"), "build a;");
  change_binaries([](const fs::path& path) { fs::permissions(path, fs::perms::all); });
  EXPECT_EQ(work_for("a"), "build a;");
  change_binaries([](const fs::path& path) { fs::remove(path); });
  EXPECT_EQ(work_for("a"), "build a;");
  EXPECT_EQ(work_for("a"), "load a;");
}

TEST_F(KernelCacheTest, RemovesWhatWasUsedLongestAgoAndNothingOfTheUsers) {
  const auto let_time_pass = [&] {
    change_binaries([](const fs::path& path) {
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
    });
  };
  fs::create_directories(folder + "/kernels-mine");
  std::ofstream(folder + "/kernels-mine/notes") << std::string(1000, 'x');
  work_for("a");
  change_binaries(
      [&](const fs::path& path) { limit = 3 * static_cast<int64_t>(fs::file_size(path)); });
  for (const char* name : {"b", "a", "c"}) {
    let_time_pass();
    work_for(name);
  }
  EXPECT_EQ(work_for("acb"), "load a;load c;build b;");
  EXPECT_TRUE(fs::exists(folder + "/kernels-mine/notes"));
}

TEST_F(KernelCacheTest, LeavesNoPartOfAnEntryOnAFullDisk) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit few_bytes{10, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &few_bytes), 0);
  const std::string work = work_for("a");
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  EXPECT_EQ(work, "build a;");
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    EXPECT_TRUE(entry.is_directory()) << entry;
  }
  EXPECT_EQ(work_for("a"), "build a;");
  EXPECT_EQ(work_for("a"), "load a;");
}

TEST_F(KernelCacheTest, IsPrivateToItsUser) {
  work_for("a");
  const fs::perms shared = fs::perms::group_all | fs::perms::others_all;
  EXPECT_EQ(fs::status(folder).permissions() & shared, fs::perms::none);
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    EXPECT_EQ(entry.status().permissions() & shared, fs::perms::none) << entry;
  }
}

TEST_F(KernelCacheTest, WorksWhereNothingCanBeWritten) {
  KernelCache cache(builder, {"/dev/null/cache", 1});
  EXPECT_EQ(get(cache, "a").size(), 1U);
}

}  // namespace
}  // namespace jaxe::runtime
