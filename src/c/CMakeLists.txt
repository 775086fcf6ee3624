target_sources(treefold PRIVATE accumulator.cpp fields.cpp status.cpp)
if(TARGET treefold_mpi)
  target_sources(treefold_mpi PRIVATE mpi/global.cpp)
endif()
