// Copies a part of a table from the kernel's parameters to device memory. Unlike a copy from the
// host, this never waits, and a CUDA graph keeps the parameters of its kernels.

typedef struct {
  i64 count;
  i64 words[TF_TABLE_WORDS];
} Parameters;

TF_KERNEL(TF_THREADS)
treefold_segments(TF_POINTER_PARAMETER(to), const TF_GRID_CONSTANT Parameters p) {
  // The parts do not depend on each other, so this one need only end after the one before.
  tf_admit_next_kernel();
  const int word = tf_block() * TF_THREADS + tf_thread();
  if (word < p.count) ((TF_GLOBAL i64*)TF_POINTER(to))[word] = p.words[word];
  tf_await_previous_kernel();
}
