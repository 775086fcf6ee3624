target_sources(treefold PRIVATE
  builder.cpp
  explain.cpp
  expressions.cpp
  program.cpp
  program_plan.cpp
  tensor_parallel.cpp
)
