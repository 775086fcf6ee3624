target_sources(treefold PRIVATE
  algorithms.cpp call_header.cpp checks.cpp exact_sums.cpp group.cpp exchange.cpp
  message.cpp names.cpp
  rank_reducer.cpp sharded.cpp sharded_gradients.cpp shared_channel.cpp small_shards.cpp
  host/host.cpp mpi/load.cpp nccl/nccl.cpp threads/threads.cpp)

set_source_files_properties(mpi/load.cpp TARGET_DIRECTORY treefold PROPERTIES COMPILE_DEFINITIONS
  "TREEFOLD_MPI_LIBRARY=\"libtreefold_mpi.so.${abi_version}\"")

# A library of its own, so that nothing else depends on MPI.
if(MPI_CXX_FOUND)
  add_library(treefold_mpi SHARED mpi/transport.cpp)
  add_library(treefold::mpi ALIAS treefold_mpi)
  target_include_directories(treefold_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
  # Once installed, it links the MPI of the language that its user has; see treefoldConfig.cmake.
  target_link_libraries(treefold_mpi PUBLIC treefold $<BUILD_INTERFACE:MPI::MPI_CXX>
                                     PRIVATE fmt::fmt)
  set_target_properties(treefold_mpi PROPERTIES VERSION ${PROJECT_VERSION}
                                                SOVERSION ${abi_version}
                                                EXPORT_NAME mpi)
endif()
