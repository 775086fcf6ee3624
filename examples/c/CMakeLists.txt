# A C project of its own that uses an installed Treefold:
#
#   cmake -S examples/c -B build-example -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-example && build-example/ocean_heat
cmake_minimum_required(VERSION 3.22)
project(ocean_heat LANGUAGES C)

find_package(treefold 0.2 REQUIRED OPTIONAL_COMPONENTS mpi)

add_executable(ocean_heat ocean_heat.c)
target_link_libraries(ocean_heat PRIVATE treefold::treefold)

if(treefold_mpi_FOUND)
  add_executable(global_sums global_sums.c)
  target_link_libraries(global_sums PRIVATE treefold::mpi)
endif()
