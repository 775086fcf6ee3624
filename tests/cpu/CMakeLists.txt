treefold_test(cpu folds_test.cpp host_test.cpp pool_test.cpp schedules_test.cpp strided_copy_test.cpp)
target_link_libraries(cpu_test PRIVATE test_support Threads::Threads)
