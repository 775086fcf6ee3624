treefold_test(windowed audit_test.cpp reduce_test.cpp)
target_link_libraries(windowed_test PRIVATE test_support)
