#include "base/settings.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/error.h"

namespace jaxe {
namespace {

Settings settings_with(const char* name, const char* value) {
  struct Unset {
    const char* name;
    ~Unset() { unsetenv(name); }
  } unset{name};
  setenv(name, value, 1);
  return Settings::from_environment();
}

TEST(Settings, TakesValuesAsPeopleTypeThem) {
  for (const char* text :
       {"8G", "8gb", "8Gi", "\"8G\"\r", " 8 GiB ", "8192M", "8589934592", "8589934592B"}) {
    EXPECT_EQ(settings_with("JAXE_MEMORY_LIMIT", text).memory_limit, int64_t{8} << 30) << text;
  }
  EXPECT_EQ(settings_with("JAXE_MEMORY_LIMIT", "1.5k").memory_limit, 1536);
  EXPECT_EQ(settings_with("JAXE_MEMORY_LIMIT", "").memory_limit, std::nullopt);
  EXPECT_EQ(settings_with("JAXE_CPU_DEVICES", " 4").cpu_devices, 4);
  EXPECT_EQ(settings_with("JAXE_TARGET", "DG2").target, "dg2");
  EXPECT_TRUE(settings_with("JAXE_SHAREABLE_MEMORY", "True").shareable_memory);
  EXPECT_EQ(settings_with("JAXE_LIBRARIES", "0").libraries, LibraryUse::kOff);
  EXPECT_EQ(settings_with("JAXE_LIBRARIES", "All").libraries, LibraryUse::kAll);
  EXPECT_EQ(settings_with("JAXE_MAX_IN_FLIGHT", "2").max_in_flight, 2);
  for (const char* text : {"90", "90 S", "1.5min", "90000ms"}) {
    EXPECT_DOUBLE_EQ(settings_with("JAXE_PEER_TIMEOUT", text).peer_timeout, 90) << text;
  }
  const DebugModes modes = settings_with("JAXE_DEBUG", "checked, Unfused").debug;
  EXPECT_TRUE(modes.checked && modes.unfused);
  EXPECT_FALSE(settings_with("JAXE_DEBUG", "checked").debug.unfused);
  EXPECT_EQ(settings_with("JAXE_CACHE_DIR", "").cache_dir, "");
}

TEST(Settings, TakesNoneForNoValue) {
  EXPECT_EQ(settings_with("JAXE_TARGET", "None").target, "");
  EXPECT_EQ(settings_with("JAXE_DUMP_DIR", "none").dump_dir, "");
  EXPECT_EQ(settings_with("JAXE_CACHE_DIR", "none").cache_dir, "");
  EXPECT_EQ(settings_with("JAXE_DUMP_DIR", "./none").dump_dir, "./none");
  EXPECT_EQ(settings_with("JAXE_LIBRARIES", "none").libraries, LibraryUse::kOff);
}

TEST(Settings, FindsTheHomeFolder) {
  setenv("HOME", "/tmp", 1);
  EXPECT_EQ(settings_with("JAXE_CACHE_DIR", "'~/my [cache]'").cache_dir, "/tmp/my [cache]");
  EXPECT_EQ(settings_with("JAXE_DUMP_DIR", "~").dump_dir, "/tmp");
  EXPECT_EQ(settings_with("JAXE_DUMP_DIR", "a/~").dump_dir, "a/~");
  EXPECT_THROW(settings_with("JAXE_DUMP_DIR", "~no-such-user/dump"), Error);
}

TEST(Settings, NamesABadValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"JAXE_MEMORY_LIMIT", "-1"},   {"JAXE_MEMORY_LIMIT", "8X"},    {"JAXE_MEMORY_LIMIT", "nan"},
      {"JAXE_MEMORY_LIMIT", "1e30"}, {"JAXE_CPU_DEVICES", "0"},      {"JAXE_CPU_DEVICES", "2.5"},
      {"JAXE_TARGET", "h100"},       {"JAXE_SHAREABLE_MEMORY", "2"}, {"JAXE_DEBUG", "checked,fast"},
      {"JAXE_LIBRARIES", "mkl"},     {"JAXE_MAX_IN_FLIGHT", "0"},    {"JAXE_PEER_TIMEOUT", "soon"}};
  for (const auto& [name, value] : cases) {
    try {
      settings_with(name, value);
      ADD_FAILURE() << name << "=" << value;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string(error.what()).starts_with(concat(name, "=\"", value)))
          << error.what();
    }
  }
}

}  // namespace
}  // namespace jaxe
