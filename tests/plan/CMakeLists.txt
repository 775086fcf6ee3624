treefold_test(plan graph_test.cpp layout_test.cpp)
target_link_libraries(plan_test PRIVATE test_support)
