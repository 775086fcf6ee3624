target_sources(treefold PRIVATE api.cpp compiler.cpp context.cpp driver.cpp)
