// The gradients of the queries on Hopper's tensor cores. The tile holds queries and the gradients
// of their results. It leaves each query's delta for the kernel that follows.

constexpr int sum_count = TF_COLUMNS / 2;

// The delta of a row, from its gradient in the tile and its result in a slot.
TF_FN f32 find_delta(TileTicket tile, SlotTicket slot, int row) {
  const char* gradients = shared().tiles[tile.place()][1];
  const char* results = shared().slots[slot.place()];
  f32 even = 0, odd = 0;
  TF_UNROLL for (int column = 0; column < TF_COLUMNS; column += 8) {
    const u32 offset = column / 64 * TF_ROWS * line_bytes +
                       swizzled<line_bytes>(row * line_bytes + 2 * (column % 64 + first_column()));
    const u32 g = *(const u32*)(gradients + offset), r = *(const u32*)(results + offset);
    even = tf_fma_f32(TF_WIDEN((u16)g), TF_WIDEN((u16)r), even);
    odd = tf_fma_f32(TF_WIDEN((u16)(g >> 16)), TF_WIDEN((u16)(r >> 16)), odd);
  }
  return join_lanes(even, odd);
}

TF_FN void sum_keys(f32 (&sums)[sum_count], Rings& rings, const Call& call, const Job& job,
                    int warp, int steps) {
  const TileTicket tile = rings.tiles.take();
  const SlotTicket results = rings.slots.take();
  f32 log_sums[2], deltas[2];
  TF_UNROLL for (int half = 0; half < 2; ++half) {
    log_sums[half] = *sums_of(&call, LogSum, query_to_read(call.p, job, own_row(warp, half)), 0);
  }
  results.await_full();
  tile.await_full();
  TF_UNROLL for (int half = 0; half < 2; ++half) {
    deltas[half] = find_delta(tile, results, tf_opaque(own_row(warp, half)));
  }
  TF_UNROLL for (int half = 0; half < 2; ++half) {
    // `weight_of` drops a NaN, so it goes this way. The repair then gives the values' gradients
    // theirs.
    if (log_sums[half] != log_sums[half]) deltas[half] = log_sums[half];
  }
  const Row query = query_in_job(call.p, job, own_row(warp, lane() % 2));
  if (query.exists) *sums_of(&call, Deltas, query, 0) = lane() % 2 ? deltas[1] : deltas[0];
  __syncwarp();
  results.release();

  TF_NO_UNROLL for (int step = 0; step < steps; ++step) {
    const SlotTicket keys = rings.slots.take(), values = rings.slots.take();
    f32 scores[pair_count], gradients[pair_count];
    keys.await_full();
    start_row_products(scores, address_of(tile, 0), warp, keys);
    values.await_full();
    start_row_products(gradients, address_of(tile, 1), warp, values);

    await_steps<1>();
    pin(scores);
    find_scores(scores, call, job, warp, step);
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      scores[i] = weight_of(scores[i], log_sums[half_of(i)]);
    }
    pin(scores);

    await_steps_late(values);
    pin(gradients);
    values.release();
    if (step == steps - 1) tile.release();
    TF_UNROLL for (int i = 0; i < pair_count; ++i) scores[i] *= gradients[i] - deltas[half_of(i)];
    u32 coefficients[pair_count / 2];
    round_pairs(coefficients, scores);
    start_terms(sums, coefficients, keys, true);
    await_steps<0>();
    pin(sums);
    keys.release();
  }
}

TF_FN void run_job(Rings& rings, const Call& call, const Job& job, int warp) {
  f32 sums[sum_count] = {};
  if (const int steps = uniform(job.steps); steps > 0)
    sum_keys(sums, rings, call, job, warp, steps);
  const f32 scale = gradient_scale(call.p);
  store_rows(call, warp, sums, {scale, scale}, address_for_lane(call, QueryGradient, job, warp),
             call.p->size);
}

TF_KERNEL_SHARING(TF_THREADS, 1) attention(TF_TENSORS, const TF_GRID_CONSTANT Arguments arguments) {
  const Call call = TF_CALL(&arguments.parameters);
  run_pipeline(
      arguments, call,
      [&](Rings& rings, Tile tile) { produce_query_tile(rings, arguments, call, tile); },
      [&](Rings& rings, const Job& job, int warp) { run_job(rings, call, job, warp); });
}
