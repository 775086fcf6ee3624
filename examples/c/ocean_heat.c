/* Sums the wet cells inside a grid's halo.
 *
 *     cc ocean_heat.c $(pkg-config --cflags --libs treefold)
 */
#include <stdio.h>
#include <treefold/treefold.h>

int main(void) {
  const double heat[4][5] = {
      {-1, -1, -1, -1, -1}, {-1, 1e30, 1, 999, -1}, {-1, 2, -1e30, 4, -1}, {-1, -1, -1, -1, -1}};
  const bool wet[2][3] = {{true, true, false}, {true, true, true}};

  const int64_t interior[] = {2, 3};
  const int64_t strides[] = {sizeof heat[0], sizeof heat[0][0]};
  const treefold_field field = {.x = {&heat[1][1], TREEFOLD_FLOAT64, 2, interior, strides},
                                .where = {wet, TREEFOLD_BOOL, 2, interior, NULL}};

  double total = 0;
  const treefold_array result = {.data = &total, .type = TREEFOLD_FLOAT64};
  if (treefold_reduce("sum", &field, &(treefold_options){.exact = true}, &result) != TREEFOLD_OK) {
    fprintf(stderr, "%s\n", treefold_last_error());
    return 1;
  }
  printf("total: %g\n", total);

  if (treefold_reduce("total", &field, NULL, &result) != TREEFOLD_OK) {
    printf("refused: %s\n", treefold_last_error());
  }
  return 0;
}
