# The harness touches every element, so unlike the tests it is worth optimising.
add_library(conformance_harness STATIC problem.cpp suite.cpp trial.cpp)
target_include_directories(conformance_harness PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(conformance_harness PUBLIC test_support PRIVATE fmt::fmt Threads::Threads)
target_compile_options(conformance_harness PRIVATE -O1)

treefold_test(conformance huge_test.cpp layouts_test.cpp ops_test.cpp order_test.cpp random_test.cpp
                          traps_test.cpp)
target_link_libraries(conformance_test PRIVATE conformance_harness)
