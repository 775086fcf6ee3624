/* Sums two fields over all ranks in one call. It prints the same for any number of ranks.
 *
 *     mpicc global_sums.c $(pkg-config --cflags --libs treefold-mpi)
 */
#include <stdio.h>
#include <treefold/treefold_mpi.h>

enum { CELLS = 1000 };

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  double density[CELLS];
  double volume[CELLS];
  int64_t mine = 0;
  for (int cell = rank; cell < CELLS; cell += ranks, ++mine) {
    density[mine] = 1025 + 1.0 / (cell + 1);
    volume[mine] = 1e9 / (cell + 3);
  }

  const treefold_array volumes = {volume, TREEFOLD_FLOAT64, 1, &mine, NULL};
  const treefold_field fields[] = {
      {.x = volumes}, {.x = {density, TREEFOLD_FLOAT64, 1, &mine, NULL}, .other = volumes}};
  double sums[2];
  if (treefold_global_sum(MPI_COMM_WORLD, 2, fields, sums) != TREEFOLD_OK) {
    fprintf(stderr, "%s\n", treefold_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  if (rank == 0) printf("volume %a, mass %a\n", sums[0], sums[1]);
  MPI_Finalize();
  return 0;
}
