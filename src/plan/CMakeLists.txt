target_sources(treefold PRIVATE
  call.cpp
  graph.cpp
  graph_queries.cpp
  option_checks.cpp
  recipes.cpp
  stages.cpp
  task.cpp
)
