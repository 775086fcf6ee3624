target_sources(treefold PRIVATE
  backends.cpp
  check.cpp
  named.cpp
  ops.cpp
  partial.cpp
  partial_bytes.cpp
  partial_fold.cpp
  piece.cpp
  plan.cpp
  plan_cache.cpp
  prepared_program.cpp
  prepared_task.cpp
  reduce.cpp
  reduce_ops.cpp
  transfer.cpp
  tuning.cpp
)
