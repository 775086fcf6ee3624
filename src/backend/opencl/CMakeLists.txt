target_sources(treefold PRIVATE api.cpp buffers.cpp devices.cpp driver.cpp)
