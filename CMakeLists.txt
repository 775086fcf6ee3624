cmake_minimum_required(VERSION 3.22)
project(treefold VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Tensor reductions with the same bits everywhere, at the speed of memory")

option(TREEFOLD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TREEFOLD_BUILD_BENCHMARKS "Build the C++ benchmarks" OFF)
option(TREEFOLD_USE_MPI "Build the MPI component if MPI is installed" ON)
option(TREEFOLD_BUILD_FUZZERS "Build the libFuzzer programs; needs Clang" OFF)
option(TREEFOLD_FETCH "Download the dependencies that are not installed" ON)
option(TREEFOLD_BATCH "Compile the sources of each folder together" ON)
option(TREEFOLD_WERROR "Treat warnings as errors" OFF)
set(TREEFOLD_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(CompilerOptions)
include(Dependencies)
include(Embed)

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(python)

if(TREEFOLD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TREEFOLD_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(TREEFOLD_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()

if(TREEFOLD_BATCH)
  include(Batches)
endif()

# A wheel has a layout of its own, which python/ lays down.
if(NOT SKBUILD)
  include(Install)
endif()
