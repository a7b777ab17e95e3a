# Stand-ins for the Level Zero loader and for ocloc, under the names that jaxe opens.
set(stand_in ${PROJECT_BINARY_DIR}/stand_in)
file(GLOB loader_sources CONFIGURE_DEPENDS stand_in/*.cc)
add_library(ze_loader SHARED ${loader_sources})
target_link_libraries(ze_loader PRIVATE jaxe_driver)
add_library(ocloc SHARED ocloc_stand_in.cc)
set_target_properties(ze_loader ocloc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in})
set_target_properties(ze_loader PROPERTIES SOVERSION 1)

add_executable(level_zero_test level_zero_test.cc)
target_link_libraries(level_zero_test PRIVATE jaxe_driver ze_loader GTest::gtest_main)
foreach(target ze_loader ocloc level_zero_test)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# A driver is asked for its devices once, so each test has a process of its own.
include(GoogleTest)
gtest_add_tests(TARGET level_zero_test TEST_LIST level_zero_tests)
set_tests_properties(${level_zero_tests} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${stand_in})

# The conformance suite, on the device that the variables choose.
function(conformance_test name)
  add_test(NAME driver_${name} COMMAND driver_test --gtest_filter=Conformance.*)
  set_tests_properties(driver_${name} PROPERTIES ENVIRONMENT "${ARGN}")
endfunction()

set(level_zero LD_LIBRARY_PATH=${stand_in} ONEAPI_DEVICE_SELECTOR=level_zero:gpu)
conformance_test(cpu_queue_only WITHOUT_DIRECT_CALLS=1 JAXE_SHAREABLE_MEMORY=1)
conformance_test(cpu_as_dg2 JAXE_TARGET=dg2 JAXE_SHAREABLE_MEMORY=1)
conformance_test(level_zero_1_3 ${level_zero})
conformance_test(level_zero_1_9 ${level_zero} STAND_IN_MINOR_VERSION=9 STAND_IN_GPUS=integrated)
conformance_test(opencl_usm JAXE_OPENCL_DRIVER=libintelocl.so)
conformance_test(opencl_svm JAXE_OPENCL_DRIVER=libpocl.so.2)
