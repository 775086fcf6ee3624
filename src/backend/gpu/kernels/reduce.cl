// The kernel's entry point. Each level folds whole subtrees and hands them up in order: the
// positions of a pack and the packs of a chunk (chunk.cl), a worker's chunks (worker.cl), and the
// workers of a group (join.cl). The pieces of a split row are merged by a second launch of this
// same kernel, with their states as its input.

#if TF_ROUNDS == 0
typedef char SharedStates;
#else
TF_FN void run_round(const Thread* t, int round, Row* rows, Chunk* c, TF_LOCAL SharedStates* m) {
  State state = fold_steps(t, round, rows, c);
#if TF_JOINS
  state = join_workers(t, round, m, state);
#endif
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) finish_round(round, &rows[row], row, &state);
}
#endif

TF_FN void store_results(const Thread* t, int pass, const Row* rows, Chunk* c) {
  // Where a plane stores together, its idle threads repeat stores.
  if (!t->has_rows && TF_OUTBOXES == 0 && TF_SUMS == 0) return;
  // Without folds, all the pieces of a row have the same row values.
  const bool is_first =
      t->lane == 0 && t->worker == 0 && t->rank == 0 && (TF_ROUNDS > 0 || t->piece == 0);
  if (is_first) store_rows(t, pass, rows);
#if TF_EMITS
  emit_steps(t, pass, rows, c);
#endif
}

#if TF_RETRIES
// Threads that meet at a barrier or a shuffle must retry together, even if their rows differ.
TF_FN bool must_retry(const Row* rows) {
#if TF_GROUPS_PER_BLOCK > 1 && TF_JOINS
  return tf_in_any_thread(has_alarm(rows));
#elif TF_GROUPS_PER_BLOCK > 1 && TF_LANES > 1
  return tf_in_any_lane(has_alarm(rows));
#else
  return has_alarm(rows);
#endif
}
#endif

// Does all the work on the thread's rows. Returns whether they raise an alarm that it leaves to
// later launches.
TF_FN bool run_rows(Thread* t, Chunk* chunk, TF_LOCAL SharedStates* m) {
  Row rows[TF_WIDTH];
  start_rows(t, rows);
#if TF_ROUNDS > 0
  // A loop over the rounds would take half as long again to compile.
#define TF_ROUND(round) \
  if (round <= TF_USUAL_ROUNDS) run_round(t, round, rows, chunk, m);
  TF_EACH_ROUND(TF_ROUND)
#endif

#if TF_RETRIES
  if (must_retry(rows)) {
    // Hiding that these loads repeat the first ones frees the registers that those filled.
    t->first_pack += (i32)tf_opaque(0);
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row)
        finish_round(TF_USUAL_ROUNDS + 1, &rows[row], row, 0);
#define TF_RETRY(round) \
  if (round > TF_USUAL_ROUNDS + 1) run_round(t, round, rows, chunk, m);
    TF_EACH_ROUND(TF_RETRY)
    store_results(t, TF_ROUNDS + 1, rows, chunk);
    return false;
  }
#endif
  store_results(t, TF_USUAL_ROUNDS + 1, rows, chunk);
#if TF_SETS_FLAG
  return has_alarm(rows);
#else
  return false;
#endif
}

// Asks the second-level cache for the chunk that the thread's worker would have of another row.
TF_FN void prefetch_row(const Thread* t, TF_GLOBAL char* const* operands, Index row) {
  const Index first =
      least((t->first_pack + t->lane * (TF_LOADS - 1)) * TF_DEPTH, row_positions(t->p) - 1);
#define TF_PREFETCH(i) \
  tf_prefetch(along_line(access_##i(t->p), group_at(t->p, i, operands[i], row), first));
  TF_EACH_STREAMED_INPUT(TF_PREFETCH);
}

#if TF_JOINS
#define TF_DECLARE_SHARED_STATES TF_SHARED SharedStates shared_states;
#define TF_SHARED_STATES (&shared_states)
#else
#define TF_DECLARE_SHARED_STATES
#define TF_SHARED_STATES 0
#endif

#if TF_SUMS == 0  // Otherwise the entry point is in turns.cl.
TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_reduce(TF_POINTER_PARAMETERS, const Parameters parameters) {
  TF_GLOBAL char* const operands[TF_OPERANDS] = {TF_POINTERS};
  Thread t;
  locate(&t, &parameters, operands);
#if TF_EMULATES_PLANES
  TF_SHARED u32 scratch[TF_THREADS];
  t.scratch = scratch;
#endif
  TF_DECLARE_SHARED_STATES
#if TF_JOINS && TF_CLUSTER > 1
  open_mailboxes(&shared_states);
#endif
  if (TF_FOLLOWS) tf_await_previous_kernel();
  if (TF_LEADS) tf_admit_next_kernel();
#define TF_FLAG (*(volatile TF_GLOBAL u32*)TF_POINTER(flag))
#if TF_CLEARS_FLAG
  if (tf_block() == 0 && tf_thread() == 0) TF_FLAG = 0;
#elif TF_TESTS_FLAG
  if (TF_FLAG == 0) return;
#endif
#if TF_STAGING_VECTORS > 0
  TF_SHARED uint4 staging[TF_STAGING_VECTORS];
  t.staging = staging;
  fill_staging(&t, TF_MAIN_ACCESS(&parameters), operands);
#endif
#if TF_OUTBOXES > 0
  TF_SHARED uint4 outboxes[TF_THREADS / TF_PLANE][TF_OUTBOXES * TF_OUTBOX_VECTORS];
  t.outboxes = outboxes[(u32)tf_thread() / TF_PLANE];
#endif
  if (TF_ROWS_AHEAD > 0)
    prefetch_row(&t, operands, t.first_group + t.group_in_block + TF_ROWS_AHEAD);

  Chunk chunk;
  const bool is_alarmed = run_rows(&t, &chunk, TF_SHARED_STATES);
#if TF_SETS_FLAG
  if (t.lane == 0 && t.worker == 0 && t.rank == 0 && is_alarmed) TF_FLAG = 1;
#endif
}
#endif
