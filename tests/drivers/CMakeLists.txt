treefold_test(drivers cuda_test.cpp driver_test.cpp file_store_test.cpp library_test.cpp
                      topk_test.cpp)
target_link_libraries(drivers_test PRIVATE test_support treefold_opencl_headers Threads::Threads)

find_path(TREEFOLD_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include)
if(TREEFOLD_CUDA_INCLUDE_DIR)
  target_include_directories(drivers_test SYSTEM PRIVATE ${TREEFOLD_CUDA_INCLUDE_DIR})
endif()

# The fake takes the name of NVIDIA's driver, so it has a folder and a test program of its own. An
# RPATH, unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH.
add_library(fake_cuda SHARED fake_cuda.cpp)
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src
                                             ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(fake_cuda PRIVATE -O0)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake)
treefold_test(streams streams_test.cpp)
target_link_libraries(streams_test PRIVATE fake_cuda)
target_link_options(streams_test PRIVATE LINKER:--disable-new-dtags)
target_compile_definitions(streams_test PRIVATE FAKE_CUDA="$<TARGET_FILE:fake_cuda>")
