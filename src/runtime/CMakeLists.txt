target_sources(treefold PRIVATE
  backends.cpp
  named.cpp
  ops.cpp
  plan.cpp
  plan_cache.cpp
  prepared_task.cpp
  reduce.cpp
  transfer.cpp
)
