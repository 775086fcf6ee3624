target_sources(treefold PRIVATE
  candidates.cpp
  contest.cpp
  key.cpp
  measure.cpp
  records.cpp
  scratch.cpp
  scratch_layout.cpp
  tuner.cpp
)
