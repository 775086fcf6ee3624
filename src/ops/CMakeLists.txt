target_sources(treefold PRIVATE
  attention.cpp
  backward_pass.cpp
  call.cpp
  checks.cpp
  decomposer.cpp
  elementwise.cpp
  extrema.cpp
  formula_steps.cpp
  matmul.cpp
  matmul_gradient.cpp
  norm_layers.cpp
  softmax.cpp
  statistics.cpp
  sums.cpp
  table.cpp
  topk.cpp
)
