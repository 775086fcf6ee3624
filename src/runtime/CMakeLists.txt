target_sources(treefold PRIVATE
  check.cpp
  devices.cpp
  partial/bytes.cpp
  partial/partial.cpp
  partial/partial_fold.cpp
  partial/shard.cpp
  plan.cpp
  plan_cache.cpp
  prepared_task.cpp
  reduce.cpp
  reduce_ops.cpp
  steps.cpp
  transfer.cpp
  tuning.cpp
)
