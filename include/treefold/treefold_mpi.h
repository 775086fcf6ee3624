/* Exact sums over the ranks of an MPI communicator, for C. Link `treefold::mpi`.
 *
 * Every rank of the intracommunicator must call, with the same `count`, and all get the same bits,
 * however the terms are spread over them. As in MPI, a call waits for as long as a rank takes to
 * arrive. If one rank's arguments are wrong, all ranks fail, and the next call may succeed.
 *
 * The first call on a communicator duplicates it. `MPI_Comm_free` frees the duplicate too. */
#ifndef TREEFOLD_TREEFOLD_MPI_H
#define TREEFOLD_TREEFOLD_MPI_H

#include <mpi.h>

#include "treefold/treefold.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `sums[i]` becomes the sum of all ranks' `fields[i]`, rounded once. These may have any shapes, and
 * may be empty. */
treefold_status treefold_global_sum(MPI_Comm communicator, int count, const treefold_field* fields,
                                    double* sums);

/* Each accumulator takes in its namesakes on the other ranks. */
treefold_status treefold_global_merge(MPI_Comm communicator, int count,
                                      treefold_accumulator* accumulators);

#ifdef __cplusplus
}
#endif

#endif
