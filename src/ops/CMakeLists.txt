target_sources(treefold PRIVATE
  call.cpp
  checks.cpp
  decomposer.cpp
  extrema.cpp
  matmul.cpp
  norm_layers.cpp
  softmax.cpp
  statistics.cpp
  sums.cpp
  table.cpp
  topk.cpp
)
