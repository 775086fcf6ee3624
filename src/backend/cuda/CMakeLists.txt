target_sources(treefold PRIVATE api.cpp compiler.cpp context.cpp driver.cpp installations.cpp
                                memory_pool.cpp)
