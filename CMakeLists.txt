cmake_minimum_required(VERSION 3.22)
project(treefold VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Tensor reductions with the same bits everywhere, at the speed of memory")

option(TREEFOLD_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TREEFOLD_WERROR "Treat warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(CompilerOptions)
include(Dependencies)
include(Embed)

add_subdirectory(src)
add_subdirectory(python)

if(TREEFOLD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
