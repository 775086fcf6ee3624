# A project of its own that uses an installed Treefold:
#
#   cmake -S examples/cmake -B build-example -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-example && build-example/row_sums
cmake_minimum_required(VERSION 3.22)
project(row_sums LANGUAGES CXX)

find_package(treefold 0.2 REQUIRED)

add_executable(row_sums row_sums.cpp)
target_link_libraries(row_sums PRIVATE treefold::treefold)
