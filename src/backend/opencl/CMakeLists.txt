target_sources(treefold PRIVATE api.cpp buffers.cpp devices.cpp driver.cpp)
target_include_directories(treefold SYSTEM PRIVATE ${TREEFOLD_OPENCL_INCLUDE_DIR})
