// Zeroes the workspace, so that a look-back can tell which totals have arrived.

typedef struct {
  i64 vectors;
} Parameters;

TF_KERNEL(TF_THREADS) treefold_scan(TF_POINTER_PARAMETER(workspace), const Parameters parameters) {
  tf_admit_next_kernel();
  const i64 index = (i64)tf_block() * TF_THREADS + tf_thread();
  const uint4 zeros = {0, 0, 0, 0};
  if (index < parameters.vectors) ((TF_GLOBAL uint4*)TF_POINTER(workspace))[index] = zeros;
}
