// The gradients of the keys and values on Hopper's tensor cores. The tile holds keys and values,
// and the queries of the whole group stream past with the gradients of their results. So the scores
// are transposed here, and every sum is one thread's own, with no atomics.
//
// Registers hold 128 columns of both gradients. For wider heads each split of a tile takes 128.

constexpr int job_columns = TF_MIN(TF_COLUMNS, 128);
constexpr int sum_count = job_columns / 2;

// A step's notes belong to the first of its two slots.
TF_FN QueryNotes& notes_of(SlotTicket slot) { return shared().notes[slot.place() / 2]; }

// ---- The producer ----

TF_FN void feed_step(Rings& rings, const Arguments& arguments, const Call& call, Tile tile,
                     Row start, int end) {
  constexpr int lane_rows = TF_STREAMED_ROWS / 32;
  const SlotTicket slot = rings.slots.take();
  QueryNotes& notes = notes_of(slot);
  Span spans[lane_rows];
  f32 log_sums[lane_rows], deltas[lane_rows];
  TF_UNROLL for (int i = 0; i < lane_rows; ++i) {
    Row query = start;
    query.index = min(start.index + 32 * i + lane(), end - 1);
    spans[i] = span_of(&call, query);
    log_sums[i] = *sums_of(&call, LogSum, query, 0);
    deltas[i] = *sums_of(&call, Deltas, query, 0);
  }

  slot.await_empty();
  const int tile_end = min(tile.row + TF_ROWS, call.p->keys);
  bool sees_all = true, all_have_begun = true, reads_mask = false;
  TF_UNROLL for (int i = 0; i < lane_rows; ++i) {
    const int row = 32 * i + lane();
    const Span span = spans[i];
    const bool takes_part = start.index + row < end && span.first < tile_end && span.end > tile.row;
    notes.log_sums[row] = takes_part ? log_sums[i] : 0;
    notes.deltas[row] = takes_part ? deltas[i] : 0;
    notes.firsts[row] = span.first;
    notes.ends[row] = takes_part ? span.end : -1;
    sees_all &= takes_part && span.first <= tile.row && span.end >= tile_end;
    all_have_begun &= span.first <= tile.row;
    reads_mask |= takes_part && !span.is_plain;
  }
  notes.head = start.head, notes.query = start.index;
  notes.sees_all = tf_in_all_lanes(sees_all), notes.reads_mask = tf_in_any_lane(reads_mask);
  notes.all_have_begun = tf_in_all_lanes(all_have_begun);
  __syncwarp();
  fill_slot(slot, arguments, Queries, start, end);
  stream_rows(rings, arguments, ResultGradient, start, end);
}

TF_FN void produce_key_tile(Rings& rings, const Arguments& arguments, const Call& call, Tile tile) {
  const Parameters* p = call.p;
  const int first_head = tile.key_head * p->group;
  int steps = 0;
  for (int member = lane(); member < p->group; member += 32) {
    const Reach reach = reach_of(&call, tile, first_head + member);
    steps += steps_for(reach.end - reach.begin);
  }
  steps = __reduce_add_sync(~0U, steps);
  post_job(rings, [&](Job& job) { job.tile = tile, job.steps = steps; });

  bool has_tile = false;
  for (int head = first_head; head < first_head + p->group; ++head) {
    const Reach reach = reach_of(&call, tile, head);
    TF_NO_UNROLL for (int query = reach.begin; query < reach.end; query += TF_STREAMED_ROWS) {
      feed_step(rings, arguments, call, tile, make_row(tile.batch, head, query, true), reach.end);
      if (has_tile) continue;
      has_tile = true;  // Its place comes free later than the first slots.
      const TileTicket ticket = rings.tiles.take();
      ticket.await_empty();
      if (lane() != 0) continue;
      arrive_and_expect(ticket.full(), 2 * tile_bytes);
      TF_UNROLL for (int i = 0; i < 2; ++i) {
        load_rows(address_of(ticket, i), TF_ROWS, arguments, i == 0 ? Keys : Values,
                  key_at(p, tile, tile.row), min(p->keys - tile.row, TF_ROWS), ticket.full());
      }
    }
  }
}

// ---- The consumers ----

// The note of the query in whose column a thread's value number `i` lies.
template <typename T>
TF_FN T note_for(const T* notes, int i) {
  struct alignas(8) Pair {
    T values[2];
  };
  const Pair pair = *(const Pair*)(notes + first_column() + column_of(i & ~1));
  return pair.values[i % 2];
}

// Turns the products of a step into scores, which are -inf for hidden pairs.
TF_FN void find_scores(f32 (&scores)[pair_count], const Call& call, const Job& job,
                       const QueryNotes& notes, int warp) {
  const Parameters* p = call.p;
  const int key = job.tile.row + own_row(warp, 0);
  if (mask_type(p) != NoMask && uniform(notes.reads_mask)) {
    const Strides& strides = p->strides[Mask];
    const char* matrix = row_of(&call, Mask, make_row(job.tile.batch, notes.head, 0, true));
    const char* columns[2] = {matrix + min(key, p->keys - 1) * strides.column,
                              matrix + min(key + 8, p->keys - 1) * strides.column};
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      const u32 query = min(notes.query + first_column() + column_of(i), p->queries - 1);
      scores[i] = masked_score(p, scores[i], columns[half_of(i)] + query * strides.row);
    }
  } else {
    TF_UNROLL for (f32& score : scores) score *= score_factor(p);
  }

  if (tf_in_all_lanes(notes.sees_all)) return;
  TF_UNROLL for (int i = 0; i < pair_count; ++i) {
    if (key + 8 * half_of(i) >= note_for(notes.ends, i)) scores[i] = -TF_INFINITY;
  }
  if (mask_type(p) == NoMask || tf_in_all_lanes(notes.all_have_begun)) return;
  TF_UNROLL for (int i = 0; i < pair_count; ++i) {
    if (key + 8 * half_of(i) < note_for(notes.firsts, i)) scores[i] = -TF_INFINITY;
  }
}

TF_FN void run_job(Rings& rings, const Call& call, const Job& job, int warp) {
  const Parameters* p = call.p;
  const int steps = uniform(job.steps);
  const int column = TF_COLUMNS > job_columns ? uniform(job.tile.split) * job_columns : 0;
  f32 key_sums[sum_count] = {}, value_sums[sum_count] = {};
  const TileTicket tile = rings.tiles;
  if (steps > 0) rings.tiles.take().await_full();

  TF_NO_UNROLL for (int step = 0; step < steps; ++step) {
    const SlotTicket queries = rings.slots.take(), result_gradients = rings.slots.take();
    const QueryNotes& notes = notes_of(queries);
    f32 scores[pair_count], gradients[pair_count];
    queries.await_full();
    start_row_products(scores, address_of(tile, 0), warp, queries);
    result_gradients.await_full();
    start_row_products(gradients, address_of(tile, 1), warp, result_gradients);

    await_steps<1>();
    pin(scores);
    find_scores(scores, call, job, notes, warp);
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      scores[i] = weight_of(scores[i], note_for(notes.log_sums, i));
    }
    pin(scores);

    await_steps_late(result_gradients);
    pin(gradients);
    if (step == steps - 1) tile.release();
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      gradients[i] = scores[i] * (gradients[i] - note_for(notes.deltas, i));
    }
    u32 weights[pair_count / 2], score_gradients[pair_count / 2];
    round_pairs(weights, scores);
    round_pairs(score_gradients, gradients);
    start_terms(key_sums, score_gradients, queries, true, column);
    start_terms(value_sums, weights, result_gradients, true, column);
    await_steps<0>();
    pin(key_sums);
    pin(value_sums);
    queries.release();
    result_gradients.release();
  }

  const Row key = key_at(p, job.tile, job.tile.row + 16 * warp + lane() % 16);
  const auto address = [&](int role) {
    return key.exists ? tf_address_of(row_of(&call, role, key)) + 2 * column : 0;
  };
  const f32 scale = gradient_scale(p);
  store_rows(call, warp, key_sums, {scale, scale}, address(KeyGradient), p->size - column);
  store_rows(call, warp, value_sums, {1.0F, 1.0F}, address(ValueGradient), p->value_size - column);
}

TF_KERNEL_SHARING(TF_THREADS, 1) attention(TF_TENSORS, const TF_GRID_CONSTANT Arguments arguments) {
  const Call call = TF_CALL(&arguments.parameters);
  run_pipeline(
      arguments, call,
      [&](Rings& rings, Tile tile) { produce_key_tile(rings, arguments, call, tile); },
      [&](Rings& rings, const Job& job, int warp) { run_job(rings, call, job, warp); });
}
