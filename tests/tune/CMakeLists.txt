treefold_test(tune command_test.cpp contest_test.cpp devices_test.cpp scratch_test.cpp store_test.cpp)
target_link_libraries(tune_test PRIVATE test_program Threads::Threads)
