treefold_test(core core_test.cpp)
target_link_libraries(core_test PRIVATE test_support)
