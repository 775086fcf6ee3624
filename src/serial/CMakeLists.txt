target_sources(treefold PRIVATE codec.cpp field.cpp)
