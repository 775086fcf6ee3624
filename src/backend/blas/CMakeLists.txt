target_sources(treefold PRIVATE cublas.cpp openblas.cpp)
