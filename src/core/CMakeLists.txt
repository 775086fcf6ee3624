target_sources(treefold PRIVATE
  axes.cpp
  dims.cpp
  fail.cpp
  memory.cpp
  names.cpp
  strategy.cpp
  view.cpp
)
target_compile_definitions(treefold PRIVATE TREEFOLD_VERSION="${PROJECT_VERSION}")
