if(NOT TREEFOLD_BUILD_FORTRAN)
  return()
endif()

add_executable(fortran_test local_test.f90)
target_link_libraries(fortran_test PRIVATE treefold::fortran)
add_test(NAME fortran COMMAND fortran_test)
add_test(NAME fortran_stops_without_stat
         COMMAND ${CMAKE_COMMAND} "-DPATTERN=ERROR STOP treefold: .mask. has shape" -DMUST_FAIL=ON
                 -P ${PROJECT_SOURCE_DIR}/tests/support/expect_output.cmake
                 -- $<TARGET_FILE:fortran_test> stop)
set_tests_properties(fortran fortran_stops_without_stat PROPERTIES
                     ENVIRONMENT TREEFOLD_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)

if(TARGET treefold_mpi_fortran)
  find_package(MPI 3 QUIET COMPONENTS Fortran)
endif()
if(NOT MPI_Fortran_HAVE_F08_MODULE)
  return()
endif()

add_executable(fortran_mpi_test global_test.f90)
add_executable(conjugate_gradients ${PROJECT_SOURCE_DIR}/examples/fortran/conjugate_gradients.f90)
foreach(program fortran_mpi_test conjugate_gradients)
  target_link_libraries(${program} PRIVATE treefold::mpi_fortran MPI::MPI_Fortran)
endforeach()
treefold_mpi_test(fortran_mpi 3 fortran_mpi_test)
treefold_mpi_test(fortran_example 4 conjugate_gradients PRINTS "12 solutions, one hash: 31C3470B28C7A39A")
