treefold_test(exact exact_test.cpp)
target_link_libraries(exact_test PRIVATE test_support)
