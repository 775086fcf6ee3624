# Parsing these headers is about half of the time that a test file takes to compile.
file(CONFIGURE OUTPUT no_code.cpp CONTENT "")
add_executable(test_headers ${CMAKE_CURRENT_BINARY_DIR}/no_code.cpp)
target_link_libraries(test_headers PRIVATE treefold fmt::fmt GTest::gtest_main)
target_compile_options(test_headers PRIVATE -O0)
target_precompile_headers(test_headers PRIVATE <fmt/format.h> <gtest/gtest.h> <filesystem> <random>
                                               <future> <span>)

# GoogleTest counts a filter that matches nothing as a success.
set(ran_no_test " 0 tests from 0 test suites")

# Has ctest run a GoogleTest program with these arguments, and with its caches in the build folder.
function(treefold_run_test name program)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 ${ARGN})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION ${ran_no_test}
                       ENVIRONMENT TREEFOLD_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endfunction()

# treefold_test(<name> <source>... [APART <filter>]) builds <name>_test, which may include the
# library's own headers. The tests that APART selects are slow: they start first, in another process.
function(treefold_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" APART "")
  add_executable(${name}_test ${test_UNPARSED_ARGUMENTS})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src
                                                  ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE treefold fmt::fmt GTest::gtest_main)
  # Test code takes far longer to optimise than to run.
  target_compile_options(${name}_test PRIVATE -O0)
  target_precompile_headers(${name}_test REUSE_FROM test_headers)
  # Sanitized and emulated runs choose tests with GTEST_FILTER, which --gtest_filter would overrule.
  if(test_APART AND NOT TREEFOLD_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    treefold_run_test(${name}/${test_APART} ${name}_test --gtest_filter=${test_APART})
    treefold_run_test(${name} ${name}_test --gtest_filter=-${test_APART})
    set_tests_properties(${name}/${test_APART} ${name} PROPERTIES COST 1000)
  else()
    treefold_run_test(${name} ${name}_test)
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
