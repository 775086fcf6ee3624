target_sources(treefold PRIVATE
  call.cpp
  cluster_task.cpp
  footprint.cpp
  fusion.cpp
  graph.cpp
  graph_queries.cpp
  habitat.cpp
  option_checks.cpp
  program_steps.cpp
  recipes.cpp
  stages.cpp
  task.cpp
)
