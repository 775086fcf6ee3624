treefold_test(segments calls_test.cpp gpu_kernels_test.cpp many_test.cpp problem.cpp
              segments_test.cpp)
target_link_libraries(segments_test PRIVATE test_support)
