# A Fortran project of its own that uses an installed Treefold:
#
#   cmake -S examples/fortran -B build-example -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-example && mpirun -n 4 build-example/conjugate_gradients
cmake_minimum_required(VERSION 3.22)
project(conjugate_gradients LANGUAGES Fortran)

find_package(treefold 0.2 REQUIRED COMPONENTS fortran OPTIONAL_COMPONENTS mpi_fortran)

add_executable(ocean_heat ocean_heat.f90)
target_link_libraries(ocean_heat PRIVATE treefold::fortran)

if(treefold_mpi_fortran_FOUND)
  add_executable(conjugate_gradients conjugate_gradients.f90)
  target_link_libraries(conjugate_gradients PRIVATE treefold::mpi_fortran)
  # The program's own arithmetic must not depend on where a cell falls in a vectorised loop.
  target_compile_options(conjugate_gradients PRIVATE
                         $<$<Fortran_COMPILER_ID:GNU>:-ffp-contract=off>)
endif()
