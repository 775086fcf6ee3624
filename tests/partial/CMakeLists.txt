treefold_test(partial bytes_test.cpp partial_test.cpp)
target_link_libraries(partial_test PRIVATE test_support)
