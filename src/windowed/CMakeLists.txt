target_sources(treefold PRIVATE
  banded_fold.cpp region.cpp difference.cpp reduce.cpp running_topk.cpp statistics.cpp stored.cpp
  summary.cpp windows.cpp)
