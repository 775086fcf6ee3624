treefold_test(matmul bits_test.cpp calls_test.cpp gpu_kernels_test.cpp shards_test.cpp)
target_link_libraries(matmul_test PRIVATE test_support)
