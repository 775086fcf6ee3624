treefold_test(attention bits_test.cpp calls_test.cpp gpu_kernels_test.cpp invariance_test.cpp problem.cpp)
target_link_libraries(attention_test PRIVATE test_support)
