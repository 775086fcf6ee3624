target_sources(treefold PRIVATE
  box.cpp difference.cpp reduce.cpp selection.cpp statistics.cpp windows.cpp)
