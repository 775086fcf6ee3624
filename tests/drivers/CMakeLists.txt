treefold_test(drivers cuda_test.cpp driver_test.cpp file_store_test.cpp library_test.cpp
                      topk_test.cpp)
target_link_libraries(drivers_test PRIVATE test_support treefold_opencl_headers Threads::Threads)

find_path(TREEFOLD_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include)
if(TREEFOLD_CUDA_INCLUDE_DIR)
  target_include_directories(drivers_test SYSTEM PRIVATE ${TREEFOLD_CUDA_INCLUDE_DIR})
endif()
