# A project of its own that uses an installed Treefold and its MPI component:
#
#   cmake -S examples/mpi -B build-example -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-example && mpirun -n 3 build-example/one_hash
cmake_minimum_required(VERSION 3.22)
project(one_hash LANGUAGES CXX)

find_package(treefold 0.2 REQUIRED COMPONENTS mpi)

add_executable(one_hash one_hash.cpp)
target_link_libraries(one_hash PRIVATE treefold::mpi)
