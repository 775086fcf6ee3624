treefold_test(tune contest_test.cpp devices_test.cpp scratch_test.cpp store_test.cpp)
target_link_libraries(tune_test PRIVATE test_support Threads::Threads)

treefold_test(tune_command command_test.cpp)
target_link_libraries(tune_command_test PRIVATE test_program)
