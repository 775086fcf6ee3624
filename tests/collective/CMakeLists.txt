add_library(collective_scenarios STATIC all_reduce_scenarios.cpp error_scenarios.cpp
                                        sharded_scenarios.cpp)
target_link_libraries(collective_scenarios PUBLIC test_support)
target_compile_options(collective_scenarios PRIVATE -O0)

treefold_test(collective threads_test.cpp)
target_link_libraries(collective_test PRIVATE collective_scenarios)

if(NOT TARGET treefold_mpi)
  return()
endif()

add_executable(mpi_test mpi_test.cpp)
target_link_libraries(mpi_test PRIVATE collective_scenarios treefold_mpi)
target_compile_options(mpi_test PRIVATE -O0)

# treefold_mpi_test(<name> <ranks> <program> [<argument>...] [PRINTS <pattern> [MUST_FAIL]]
#                   [ENVIRONMENT <name>=<value>...])
function(treefold_mpi_test name ranks program)
  cmake_parse_arguments(PARSE_ARGV 3 test MUST_FAIL PRINTS ENVIRONMENT)
  # Open MPI, on shared memory only, with more ranks than cores, and in containers.
  set(environment
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
      OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
      OMPI_MCA_oob_tcp_if_include=lo OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      GTEST_BRIEF=1 TREEFOLD_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache ${test_ENVIRONMENT})
  set(command ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:${program}>
              ${test_UNPARSED_ARGUMENTS})
  if(test_PRINTS)
    list(PREPEND command ${CMAKE_COMMAND} -DPATTERN=${test_PRINTS} -DMUST_FAIL=${test_MUST_FAIL}
                         -P ${PROJECT_SOURCE_DIR}/tests/support/expect_output.cmake --)
  endif()
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300
                       FAIL_REGULAR_EXPRESSION "${ran_no_test};: Failure")
endfunction()

# The threads' suite tries more sizes of group; the transport treats all but these alike.
foreach(ranks 1 2 5)
  treefold_mpi_test(mpi_${ranks}_ranks ${ranks} mpi_test --gtest_filter=*/Mpi.*:MpiWorld.*)
endforeach()
treefold_mpi_test(mpi_late_rank 3 mpi_test --gtest_filter=MpiLate.*:MpiFinalized.*
                  --gtest_also_run_disabled_tests)
treefold_mpi_test(mpi_killed_rank 3 mpi_test --gtest_filter=MpiKilled.*
                  --gtest_also_run_disabled_tests PRINTS "[Ss]ignal:? 9" MUST_FAIL)

# Only Open MPI can be told to do without shared windows in this way.
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
if(launcher MATCHES "Open ?(MPI|RTE)")
  treefold_mpi_test(mpi_without_windows 2 mpi_test --gtest_filter=MpiWithoutWindows.*
                    --gtest_also_run_disabled_tests ENVIRONMENT OMPI_MCA_osc=^sm)
endif()

treefold_mpi_test(nccl 4 mpi_test --gtest_filter=Nccl.*)
treefold_mpi_test(nccl_nonblocking 2 mpi_test --gtest_filter=Nccl.*
                  ENVIRONMENT NCCL_COMM_BLOCKING=0)
set_tests_properties(nccl nccl_nonblocking PROPERTIES SKIP_RETURN_CODE 77)

add_executable(one_hash ${PROJECT_SOURCE_DIR}/examples/mpi/one_hash.cpp)
target_link_libraries(one_hash PRIVATE treefold::mpi)
treefold_mpi_test(mpi_example 7 one_hash PRINTS 89995fcb5c4ee602)
