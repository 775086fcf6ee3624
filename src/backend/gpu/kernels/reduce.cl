// The kernel's entry point. Each level folds whole subtrees and hands them up in order: the
// positions of a pack and the packs of a chunk (chunk.cl), a worker's chunks (worker.cl), and the
// workers of a group (join.cl). The pieces of a split row are merged by a second launch of this
// same kernel, with their states as its input.

#if TF_ROUNDS > 0
TF_FN void run_round(const Thread* t, int round, Row* rows, Chunk* c, TF_LOCAL SharedStates* m) {
  State state = fold_steps(t, round, rows, c);
#if TF_JOINS
  state = join_workers(t, round, m, state);
#endif
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) finish_round(round, &rows[row], row, &state);
}
#endif

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_reduce(TF_POINTER_PARAMETERS, const Parameters parameters) {
  TF_GLOBAL char* const operands[TF_OPERANDS] = {TF_POINTERS};
  Thread t;
  locate(&t, &parameters, operands);
#if TF_EMULATES_PLANES
  TF_SHARED u32 scratch[TF_THREADS];
  t.scratch = scratch;
#endif
#if TF_JOINS
  TF_SHARED SharedStates shared_states;
#define TF_SHARED_STATES (&shared_states)
#else
#define TF_SHARED_STATES 0
#endif
#if TF_JOINS && TF_CLUSTER > 1
  open_mailboxes(&shared_states);
#endif
  if (TF_FOLLOWS) tf_await_previous_kernel();
  if (TF_LEADS) tf_admit_next_kernel();
#if TF_STAGING_VECTORS > 0
  TF_SHARED uint4 staging[TF_STAGING_VECTORS];
  t.staging = staging;
  fill_staging(&t, TF_MAIN_ACCESS(&parameters), operands);
#endif

  Row rows[TF_WIDTH];
  start_rows(&t, rows);
  Chunk chunk;
#if TF_ROUNDS > 0
  // A loop over the rounds would take half as long again to compile.
#define TF_ROUND(round) run_round(&t, round, rows, &chunk, TF_SHARED_STATES);
  TF_EACH_ROUND(TF_ROUND)
#endif

  if (!t.has_rows && !TF_REALIGNS) return;  // Shuffles need every lane, so those repeat stores.
  // Without folds, all the pieces of a row have the same row values.
  const bool is_first =
      t.lane == 0 && t.worker == 0 && t.rank == 0 && (TF_ROUNDS > 0 || t.piece == 0);
  if (is_first) store_rows(&t, rows);
#if TF_EMITS
  emit_steps(&t, rows, &chunk);
#endif
}
