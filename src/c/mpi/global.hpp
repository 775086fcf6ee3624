#pragma once

#include <mpi.h>

#include <functional>
#include <vector>

#include "treefold/exact.hpp"

namespace treefold::c {

/// Throws unless MPI is between `MPI_Init` and `MPI_Finalize`. Any other MPI call would abort.
void require_mpi();

/// The totals, over the ranks, of the sums that `own` gives on each. If that throws on one rank,
/// the others throw `Mismatch` rather than wait for it.
std::vector<ExactSum> sum_over_ranks(MPI_Comm communicator,
                                     const std::function<std::vector<ExactSum>()>& own);

}  // namespace treefold::c
