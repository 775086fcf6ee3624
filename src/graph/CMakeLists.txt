target_sources(treefold PRIVATE
  attention_task.cpp
  exact_sum_task.cpp
  fold_task.cpp
  graph.cpp
  host_index.cpp
  index_task.cpp
  layout.cpp
  matmul_task.cpp
  queries.cpp
  rare_rows.cpp
  scan_task.cpp
  segment_task.cpp
  split.cpp
  topk_task.cpp
  two_way_task.cpp
)
