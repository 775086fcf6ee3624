target_sources(treefold PRIVATE all_reduce.cpp collectives.cpp lowering.cpp splitter.cpp)
