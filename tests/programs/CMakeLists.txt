treefold_test(programs builder_test.cpp cli_test.cpp elementwise_test.cpp fusion_test.cpp
                       random_programs.cpp run_test.cpp splitter_test.cpp tensor_parallel_test.cpp
                       text_test.cpp)
target_link_libraries(programs_test PRIVATE test_program)
target_compile_definitions(programs_test PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples/programs")

if(COMMAND treefold_mpi_test)
  add_dependencies(programs_test treefold_mpi)
  treefold_mpi_test(programs_on_ranks 3 programs_test --gtest_filter=MpiRanks.*
                    --gtest_also_run_disabled_tests)
  treefold_mpi_test(run_on_ranks 4 treefold_cli run ${CMAKE_CURRENT_SOURCE_DIR}/ranks.fold --mpi
                    PRINTS "y: .*258")
endif()
