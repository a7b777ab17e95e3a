cmake_minimum_required(VERSION 3.22)
project(jaxe_sycl LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# This code only passes arguments on.
string(REPLACE "-O3" "-O1" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Intel's wheels install beside Python's own lib/ and include/.
if(NOT INTEL_PREFIX)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -B -c "import jaxe_sycl; print(jaxe_sycl.prefix(), end='')"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/python OUTPUT_VARIABLE INTEL_PREFIX
    COMMAND_ERROR_IS_FATAL ANY)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
add_library(jaxe_sycl MODULE ${sources})
# Nearly all of the time goes to the SYCL headers, so they are read once.
set_target_properties(jaxe_sycl PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(jaxe_sycl PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_compile_definitions(jaxe_sycl PRIVATE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)
target_include_directories(jaxe_sycl PRIVATE ../include)
target_include_directories(jaxe_sycl SYSTEM PRIVATE ${INTEL_PREFIX}/include)

# oneMKL gets the threads that the OpenCL runtime and oneDNN have, rather than a second set.
# SYCL opens the OpenCL loader by itself, but that would not find the libraries that it needs.
foreach(name sycl OpenCL dnnl mkl_sycl_blas mkl_sycl_dft mkl_sycl_lapack mkl_intel_ilp64
             mkl_tbb_thread mkl_core)
  # Some of the wheels have only the name with a version.
  file(GLOB library ${INTEL_PREFIX}/lib/lib${name}.so.[0-9])
  if(NOT library)
    message(FATAL_ERROR "lib${name}.so is not in ${INTEL_PREFIX}/lib")
  endif()
  target_link_libraries(jaxe_sycl PRIVATE ${library})
endforeach()
target_link_libraries(jaxe_sycl PRIVATE ${CMAKE_DL_LIBS})

# From PREFIX/lib/pythonX.Y/site-packages/jaxe_sycl. oneDNN has no search path of its own, and
# inherits only the old kind.
set_target_properties(jaxe_sycl PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
target_link_options(jaxe_sycl PRIVATE LINKER:--disable-new-dtags LINKER:--no-undefined
                    LINKER:--no-as-needed)
install(TARGETS jaxe_sycl DESTINATION jaxe_sycl)
