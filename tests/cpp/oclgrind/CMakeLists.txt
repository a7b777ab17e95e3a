# Oclgrind as a driver for JAXE_OPENCL_DRIVER, which tools/races uses.
find_library(OCLGRIND_CORE oclgrind REQUIRED)
find_library(OCLGRIND_DRIVER oclgrind-rt-icd PATH_SUFFIXES oclgrind REQUIRED)
add_library(oclgrind_driver MODULE driver.cc posed_gpu.cc sub_groups.cc)
target_link_libraries(oclgrind_driver PRIVATE jaxe_driver ${OCLGRIND_CORE})
target_compile_definitions(oclgrind_driver PRIVATE OCLGRIND_DRIVER="${OCLGRIND_DRIVER}")
set_target_properties(oclgrind_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
