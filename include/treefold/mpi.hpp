// The optional MPI component. Link `treefold::mpi`.
#pragma once

#include <mpi.h>

#include "treefold/group.hpp"

namespace treefold {

/// A group of the ranks of an intracommunicator, which all must call this. It works on a duplicate,
/// so its messages never meet the caller's. Ranks that are all on one node use a shared window.
Group group_from_mpi(MPI_Comm communicator, const GroupOptions& options = {});

}  // namespace treefold
