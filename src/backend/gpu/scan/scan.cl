// The kernel's entry point. A block loads a tile (packs.cl), scans it (tile.cl), joins the totals
// of earlier tiles to it (look_back.cl), and stores it.

#define TF_OPERAND_PARAMETER(name) TF_POINTER_PARAMETER(name),
#define TF_OPERAND(name) TF_POINTER(name),

TF_KERNEL(TF_THREADS)
treefold_scan(TF_POINTER_PARAMETER(workspace),
              TF_EACH_OPERAND(TF_OPERAND_PARAMETER) const Parameters parameters) {
  TF_GLOBAL char* const operands[TF_INPUTS + 1] = {TF_EACH_OPERAND(TF_OPERAND)};
  Thread t;
  t.workspace = TF_POINTER(workspace);
#if TF_EMULATES_PLANES
  TF_SHARED u32 scratch[TF_THREADS];
  t.scratch = scratch;
#endif
#if TF_WORKERS > 1 || TF_DIGITS > 0
  TF_SHARED State nodes[TF_WIDTH * TF_THREADS];
#endif
#if TF_WAITS
  TF_SHARED u32 ticket;
  tf_await_previous_kernel();
  if (tf_thread() == 0) ticket = atomicAdd((u32*)workspace, 1);
  tf_barrier();
  locate(&t, &parameters, ticket);
#else
  locate(&t, &parameters, tf_block());
#endif

  State totals[TF_WIDTH];
#if TF_PUBLISHES_DIGITS
  fetch(&t, parameters.first_entry + (i64)t.tile * TF_SLOTS + t.slot, totals);
  build_tree(&t, nodes, 1, totals);
  publish(&t, parameters.next_entry + t.tile, totals);
#else
  State states[TF_PACKS * TF_PACK];
  State before[TF_WIDTH];
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) before[row] = identity();
  load_states(&t, operands, states);
  scan_worker(&t, states, totals);
#if TF_WORKERS > 1 || TF_DIGITS > 0
  build_tree(&t, nodes, TF_LANES, totals);
  if ((TF_WAITS || TF_PUBLISHES_TILES) && t.tile < parameters.last_tile)
    publish(&t, t.tile, totals);
#if !TF_PUBLISHES_TILES
  take_carries(&t, nodes, t.slot & -TF_LANES, states, before);
  look_back(&t, nodes, totals, states, before);
#endif
#endif
  if (!TF_PUBLISHES_TILES) store_results(&t, operands[TF_INPUTS], states, before);
#endif
}
