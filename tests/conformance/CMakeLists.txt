# The harness touches every element, so unlike the tests it is worth optimising.
add_library(conformance_harness STATIC cover.cpp problem.cpp suite.cpp trial.cpp)
target_include_directories(conformance_harness PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(conformance_harness PUBLIC test_support PRIVATE fmt::fmt Threads::Threads)
target_compile_options(conformance_harness PRIVATE -O1)

treefold_test(conformance golden_functions_test.cpp golden_test.cpp huge_test.cpp layouts_test.cpp
                          ops_test.cpp order_test.cpp random_test.cpp range_test.cpp scans_test.cpp
                          schedules_test.cpp traps_test.cpp
              APART Ops.EveryOpAndType)
target_link_libraries(conformance_test PRIVATE conformance_harness)

# The hashes are built in, so that the suite runs on a machine without the checkout.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS golden_v1.txt)
file(READ golden_v1.txt hashes)
file(CONFIGURE OUTPUT golden_v1.inc CONTENT "R\"(${hashes})\"\n")
target_include_directories(conformance_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

treefold_test(dry_run dry_run_test.cpp)
target_link_libraries(dry_run_test PRIVATE conformance_harness)
