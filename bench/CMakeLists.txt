set(TREEFOLD_BENCH_ARCH native CACHE STRING "The -march of the CPU's read ceiling and of Eigen")
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs that CUB and the read ceiling are built for")

add_executable(bandwidth bandwidth/cpu_machine.cpp bandwidth/eigen_peer.cpp bandwidth/main.cpp
                         bandwidth/workload.cpp)
target_link_libraries(bandwidth
  PRIVATE treefold Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# The peer gets every advantage that a user could give it. The warning is a false one from GCC 12's
# AVX-512 headers.
set_source_files_properties(bandwidth/cpu_machine.cpp bandwidth/eigen_peer.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=${TREEFOLD_BENCH_ARCH};$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  # CMake before 3.25.2 does not know this flag.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  target_sources(bandwidth PRIVATE bandwidth/cuda_machine.cu cub_peer.cu)
else()
  message(STATUS "nvcc was not found: the bandwidth benchmark will run on the CPU only")
  target_sources(bandwidth PRIVATE bandwidth/no_cuda_machine.cpp)
endif()

if(TARGET treefold_mpi)
  add_executable(all_reduce all_reduce.cpp)
  target_link_libraries(all_reduce PRIVATE treefold::mpi fmt::fmt)
endif()
