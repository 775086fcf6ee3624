treefold_test(api calls_test.cpp check_test.cpp errors_test.cpp)
target_link_libraries(api_test PRIVATE test_support)
