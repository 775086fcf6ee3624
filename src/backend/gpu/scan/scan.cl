// The kernel's entry point. A block loads a tile (packs.cl), scans it (tile.cl), fetches the totals
// of earlier tiles (look_back.cl), joins them to its own, and stores it.

#define TF_OPERAND_PARAMETER(name) TF_POINTER_PARAMETER(name),
#define TF_OPERAND(name) TF_POINTER(name),

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_scan(TF_POINTER_PARAMETER(workspace),
              TF_EACH_OPERAND(TF_OPERAND_PARAMETER) const Parameters parameters) {
  TF_GLOBAL char* const operands[TF_INPUTS + 1] = {TF_EACH_OPERAND(TF_OPERAND)};
  Thread t;
  t.workspace = TF_POINTER(workspace);
#if TF_EMULATES_PLANES
  TF_SHARED u32 scratch[TF_THREADS];
  t.scratch = scratch;
#endif
#if TF_WORKERS > 1
  TF_SHARED WorkerTree workers;
#endif
#if TF_DIGITS > 0
  TF_SHARED LookBack earlier;
#endif
  locate(&t, &parameters, tf_block());
#if TF_WAITS
  TF_SHARED u32 ticket;
  tf_await_previous_kernel();
  if (tf_thread() == 0) ticket = atomicAdd((u32*)workspace, 1);
  // The ticket is close to the block's number, so some block will soon want this tile.
  if (!TF_COLUMNS) prefetch_packs(&t, operands);
  tf_barrier();
  locate(&t, &parameters, ticket);
#endif

#if TF_PUBLISHES_DIGITS
  publish_run(&t, &earlier);
#else
  State states[TF_PACKS * TF_PACK];
  State totals[TF_WIDTH];
  load_states(&t, operands, states);
  scan_worker(&t, states, totals);
#if TF_WORKERS > 1
  join_workers(&t, &workers, totals);
#endif
#if TF_WAITS || TF_PUBLISHES_TILES
  if (t.tile < parameters.last_tile) publish(&t, t.tile, totals);
#endif

#if !TF_PUBLISHES_TILES
#if TF_DIGITS > 0
  const int carries = look_back(&t, &earlier, totals);
#endif
  if (TF_WORKERS > 1 || TF_DIGITS > 0) tf_barrier();
  State before[TF_WIDTH];
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) before[row] = identity();
#if TF_WORKERS > 1
  take_worker_carries(&t, &workers, states, before);
#endif
#if TF_DIGITS > 0
  take_tile_carries(&t, &earlier, carries, states, before);
#endif
  store_results(&t, operands[TF_INPUTS], states, before);
#endif
#endif
}
