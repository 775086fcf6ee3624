# Parsing these headers is about half of the time that a test file takes to compile.
file(CONFIGURE OUTPUT no_code.cpp CONTENT "")
add_executable(test_headers ${CMAKE_CURRENT_BINARY_DIR}/no_code.cpp)
target_link_libraries(test_headers PRIVATE treefold fmt::fmt GTest::gtest_main)
target_compile_options(test_headers PRIVATE -O0)
target_precompile_headers(test_headers PRIVATE <fmt/format.h> <gtest/gtest.h> <filesystem> <random>
                                               <future> <span>)

# treefold_test(<name> <source>...) builds <name>_test, which may include the library's own headers.
# It keeps its caches in the build folder.
function(treefold_test name)
  add_executable(${name}_test ${ARGN})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                  ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE treefold fmt::fmt GTest::gtest_main)
  # Test code takes far longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE -O0)
  target_precompile_headers(${name}_test REUSE_FROM test_headers)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES
                       ENVIRONMENT TREEFOLD_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
