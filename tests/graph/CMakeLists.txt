treefold_test(graph graph_test.cpp layout_test.cpp)
target_link_libraries(graph_test PRIVATE test_support)
