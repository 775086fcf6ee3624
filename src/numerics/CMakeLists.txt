target_sources(treefold PRIVATE combiner.cpp types.cpp)
