// The part of NCCL's binary interface that Treefold calls, so that it builds without NCCL.
#pragma once

#include <cstddef>

#include "backend/cuda/cuda.hpp"
#include "core/library.hpp"
#include "treefold/group.hpp"

namespace treefold::nccl {

using Status = int;
using Communicator = void*;

inline constexpr Status success = 0;
inline constexpr Status in_progress = 7;
inline constexpr int uint8 = 1;  ///< The only data type used: NCCL never does arithmetic.

struct Api {
  Library library{{"libnccl.so.2"},
                  "install NCCL (the nvidia-nccl package of PyPI, or libnccl2)",
                  cuda::library_folders()};

  const char* (*error_string)(Status) = library["ncclGetErrorString"];
  Status (*unique_id)(NcclId*) = library["ncclGetUniqueId"];
  Status (*create)(Communicator*, int size, NcclId id, int rank) = library["ncclCommInitRank"];
  Status (*destroy)(Communicator) = library["ncclCommDestroy"];
  Status (*abort)(Communicator) = library["ncclCommAbort"];
  Status (*count_ranks)(Communicator, int*) = library["ncclCommCount"];
  Status (*async_error)(Communicator, Status*) = library["ncclCommGetAsyncError"];

  Status (*all_gather)(const void* send, void* receive, std::size_t count, int type, Communicator,
                       void* stream) = library["ncclAllGather"];
  Status (*group_start)() = library["ncclGroupStart"];
  Status (*group_end)() = library["ncclGroupEnd"];
  Status (*send)(const void*, std::size_t count, int type, int peer, Communicator,
                 void* stream) = library["ncclSend"];
  Status (*receive)(void*, std::size_t count, int type, int peer, Communicator,
                    void* stream) = library["ncclRecv"];
};

}  // namespace treefold::nccl
