target_sources(treefold PRIVATE api.cpp buffers.cpp devices.cpp driver.cpp)
target_link_libraries(treefold PRIVATE treefold_opencl_headers)
