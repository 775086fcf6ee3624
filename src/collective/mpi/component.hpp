// How the library, which links no MPI, reaches the component that does.
#pragma once

#include "treefold/group.hpp"

/// A new transport over `MPI_COMM_WORLD`, which the caller owns.
extern "C" treefold::Transport* treefold_mpi_world(const treefold::GroupOptions& options);
