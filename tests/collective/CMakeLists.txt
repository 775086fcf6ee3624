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

function(treefold_mpi_test name ranks program)
  # Open MPI, on shared memory only, with more ranks than cores, and in containers.
  set(environment
      OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
      OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
      OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
      OMPI_MCA_oob_tcp_if_include=lo OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
      GTEST_BRIEF=1 TREEFOLD_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
           $<TARGET_FILE:${program}> ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300)
endfunction()

foreach(ranks RANGE 1 7)
  treefold_mpi_test(mpi_${ranks}_ranks ${ranks} mpi_test --gtest_filter=*Mpi*-*NeverCalls*)
endforeach()
treefold_mpi_test(mpi_absent_rank 2 mpi_test --gtest_filter=*Mpi*NeverCalls*)

treefold_mpi_test(mpi_killed_rank 3 mpi_test --gtest_filter=MpiKilled.*
                  --gtest_also_run_disabled_tests)
set_tests_properties(mpi_killed_rank PROPERTIES PASS_REGULAR_EXPRESSION "[Ss]ignal:? 9|Killed")

foreach(ranks RANGE 2 4)
  treefold_mpi_test(nccl_${ranks}_ranks ${ranks} mpi_test --gtest_filter=Nccl.*)
  set_tests_properties(nccl_${ranks}_ranks PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
endforeach()

add_executable(one_hash ${PROJECT_SOURCE_DIR}/examples/mpi/one_hash.cpp)
target_link_libraries(one_hash PRIVATE treefold::mpi)
foreach(ranks 1 3 7)
  treefold_mpi_test(mpi_example_${ranks}_ranks ${ranks} one_hash)
  set_tests_properties(mpi_example_${ranks}_ranks PROPERTIES PASS_REGULAR_EXPRESSION "89995fcb5c4ee602")
endforeach()
