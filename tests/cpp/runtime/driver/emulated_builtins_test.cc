// What the extensions leave undefined is an error on an emulated GPU.

#include "bench.h"
#include "runtime/driver/discovery.h"

namespace jaxe::driver {
namespace {

void run(const char* gpu, const std::string& statement, int sub_group = 16,
         int64_t group_size = 16) {
  Bench bench(open_devices({.target = gpu}).front());
  const std::string source = concat("__attribute__((intel_reqd_sub_group_size(", sub_group, R"()))
    kernel void use(global uint* x) {
      local uint4 shared[64];
      uint words[8] = {};
      const int lane = get_sub_group_local_id();)",
                                    statement, "; x[lane] = words[0]; }");
  const auto kernel = bench.build({"use", source});
  bench.launch(*kernel, {bench.upload(counting(1024))}, 1, group_size);
  bench.queue->finish();
}

std::string read_2d(const char* arguments) {
  return concat("intel_sub_group_2d_block_read_transform_16b_16r16x1c(", arguments, ", words)");
}

TEST(EmulatedBuiltins, RefuseA2dBlockThatBreaksAnyRule) {
  run("bmg", read_2d("x, 64, 4, 80, (int2)(2, 0)"));
  const std::pair<const char*, const char*> cases[] = {
      {"x + 8, 64, 4, 80, (int2)(2, 0)", "base"},
      {"x, 60, 4, 80, (int2)(2, 0)", "width that"},
      {"x, 66, 4, 80, (int2)(2, 0)", "width that"},
      {"x, 64, 0, 80, (int2)(2, 0)", "height"},
      {"x, 64, 4, 72, (int2)(2, 0)", "pitch"},
      {"x, 96, 4, 80, (int2)(2, 0)", "pitch"},
      {"x, 64, 4, 80, (int2)(1, 0)", "does not start"},
      {"x, 64, 4, 80, (int2)(2, lane)", "differ within"}};
  for (const auto& each : cases)
    expect_error(each.second, [&] { run("bmg", read_2d(each.first)); });
  expect_error("pitch", [] {
    run("bmg", "intel_sub_group_2d_block_prefetch_16b_8r16x2c(x, 64, 4, 72, (int2)0)");
  });
}

TEST(EmulatedBuiltins, RefuseAPartialOrWrongSubGroup) {
  const std::string xmx =
      "words[0] = intel_sub_group_i8_i8_matrix_mad_k32((short8)1, (int8)1, (int8)0).x";
  run("bmg", xmx);
  expect_error("partial", [&] { run("bmg", xmx, 16, 24); });
  expect_error("partial", [&] { run("bmg", "if (lane < 8) " + xmx); });
  expect_error("wrong size", [&] { run("bmg", xmx, 8); });
}

TEST(EmulatedBuiltins, RefuseAMisalignedLocalBlock) {
  run("dg2", "intel_sub_group_block_write2((local uint*)shared + 4, (uint2)1)");
  expect_error("16 bytes", [] {
    run("dg2", "intel_sub_group_block_write2((local uint*)shared + 2, (uint2)1)");
  });
}

TEST(EmulatedBuiltins, AreOnlyThoseOfTheTarget) {
  expect_error("could not build", [] { run("dg2", read_2d("x, 64, 4, 80, (int2)(2, 0)")); });
}

}  // namespace
}  // namespace jaxe::driver
