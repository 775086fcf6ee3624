target_sources(treefold PRIVATE
  axes.cpp
  dims.cpp
  draft_file.cpp
  fail.cpp
  file.cpp
  file_store.cpp
  hash.cpp
  library.cpp
  memory.cpp
  names.cpp
  strategy.cpp
  view.cpp
  warn.cpp
)
target_compile_definitions(treefold PRIVATE TREEFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(treefold PRIVATE treefold_xxhash)
