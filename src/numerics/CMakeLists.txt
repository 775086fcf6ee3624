target_sources(treefold PRIVATE combiner.cpp exact.cpp types.cpp)
