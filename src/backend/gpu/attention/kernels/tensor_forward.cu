// The forward pass on Hopper's tensor cores. A step is one block of keys.
//
// The weights' arithmetic takes at least as long as the products, so some warpgroup should always
// be at it. Two take turns at the tensor cores, each starting one block's scores together with the
// previous block's terms.
//
//     tensor cores:  | A: scores, terms | B: scores, terms | A: scores, terms |
//     warpgroup A:                      | weighs           |                  | weighs
//     warpgroup B:     weighs           |                  | weighs           |

static_assert(TF_STREAMED_ROWS == TF_ATTENTION_BLOCK);
constexpr int segment_steps = TF_ATTENTION_SEGMENT / TF_ATTENTION_BLOCK;
constexpr int sum_count = TF_COLUMNS / 2;

// Whether there are registers for the scores of one block beside the weights of another.
constexpr bool overlaps_blocks = TF_COLUMNS <= 128;

// Named barriers 1 and 2 pass the turn. Between jobs, the first warpgroup has it.
struct Turns {
  int own;  // The warpgroup.
  bool are_taken;

  TF_FN void await() const {
    if (are_taken) asm volatile("bar.sync %0, 256;" ::"r"(1 + own) : "memory");
  }
  TF_FN void pass() const {
    if (are_taken) asm volatile("bar.arrive %0, 256;" ::"r"(2 - own) : "memory");
  }
};

// A thread's part of a segment's maxima and divisors, for its two halves.
struct Segment {
  f32 maxima[2] = {TF_NO_MAXIMUM_narrow, TF_NO_MAXIMUM_narrow};
  f32 lanes[4] = {};  // In the order of the scores of eight columns.

  // Turns a block's scores into weights, and gives the factors for what came before it.
  // In a short block, only the first half of the keys can be visible.
  TF_FN void weigh(f32 (&scores)[pair_count], f32 (&factors)[2], bool is_short) {
    f32 tops[4] = {maxima[0], scores[1], maxima[1], scores[3]};
    TF_UNROLL for (int i = 0; i < pair_count; ++i) {
      if (i != 1 && i != 3) tops[i % 4] = tf_max_f32(tops[i % 4], scores[i]);
    }
    TF_UNROLL for (int half = 0; half < TF_HALVES; ++half) {
      f32 top = tf_max_f32(tops[2 * half], tops[2 * half + 1]);
      top = tf_max_f32(top, __shfl_xor_sync(~0U, top, 1));
      top = tf_max_f32(top, __shfl_xor_sync(~0U, top, 2));
      factors[half] = weight_of(maxima[half], top);
      maxima[half] = top;
    }
    TF_UNROLL for (int i = 0; i < 4; ++i) lanes[i] *= factors[half_of(i)];
    add_weights(scores);
    if (is_short) {
      TF_UNROLL for (int i = pair_count / 2; i < pair_count; ++i) scores[i] = 0;
    } else {
      add_weights(scores + pair_count / 2);
    }
  }

  // For half of a block.
  TF_FN void add_weights(f32* scores) {
    TF_UNROLL for (int i = 0; i < pair_count / 2; ++i) {
      if (!is_used(i)) continue;
      scores[i] = weight_of(scores[i], maxima[half_of(i)]);
      lanes[i % 4] += scores[i];
    }
  }

  // It is NaN if a score was NaN or +inf, as it would be through that score's weight.
  TF_FN f32 divisor(int half) const {
    return join_lanes(lanes[2 * half], lanes[2 * half + 1]) + (maxima[half] - maxima[half]);
  }
};

// The segments that have been joined. Their sums wait in the warp's scratch.
struct Totals {
  f32 maxima[2] = {TF_NO_MAXIMUM_narrow, TF_NO_MAXIMUM_narrow};
  f32 divisors[2] = {};
  f32 total_weights[2] = {}, segment_weights[2] = {};  // Of the latest join.

  TF_FN void join_divisors(const Segment& segment) {
    TF_UNROLL for (int half = 0; half < TF_HALVES; ++half) {
      const f32 top = tf_max_f32(maxima[half], segment.maxima[half]);
      total_weights[half] = weight_of(maxima[half], top);
      segment_weights[half] = weight_of(segment.maxima[half], top);
      maxima[half] = top;
      divisors[half] = tf_join_segment_narrow(divisors[half], total_weights[half],
                                              segment.divisor(half), segment_weights[half]);
    }
  }

  // Follows `join_divisors`, for any segment but the first. The totals replace the sums.
  TF_FN void join_sums(f32 (&sums)[sum_count], int warp) const {
    TF_UNROLL for (int i = 0; i < sum_count; i += 4) {
      const float4 four = *place(warp, i);
      const f32 totals[4] = {four.x, four.y, four.z, four.w};
      TF_UNROLL for (int j = 0; j < 4; ++j) {
        sums[i + j] = tf_join_segment_narrow(totals[j], total_weights[half_of(j)], sums[i + j],
                                             segment_weights[half_of(j)]);
      }
    }
  }

  static TF_FN void keep(const f32 (&sums)[sum_count], int warp) {
    TF_UNROLL for (int i = 0; i < sum_count; i += 4) {
      *place(warp, i) = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
    }
  }

  static TF_FN float4* place(int warp, int i) {
    return (float4*)shared().scratch[warp] + i / 4 * 32 + lane();
  }
};

// Leaves the job's sums, with all its segments joined.
TF_FN void sum_keys(f32 (&sums)[sum_count], Totals& totals, Rings& rings, const Call& call,
                    const Job& job, int warp, int key_count) {
  const int steps = steps_for(key_count);
  const bool are_alike = steps_for(max(job.own_keys[warpgroups - 1 - warp / 4], 0)) == steps;
  const Turns turns{warp / 4, warpgroups == 2 && tf_in_all_lanes(are_alike)};
  const TileTicket tile = rings.tiles.take();
  Segment segment;
  f32 scores[pair_count], factors[2] = {};
  u32 weights[pair_count / 2];

  const auto weigh = [&](SlotTicket keys, int step) {
    pin(scores);
    keys.release();
    if (step == steps - 1) tile.release();
    find_scores(scores, call, job, warp, step);
    const int left = key_count - step * TF_ATTENTION_BLOCK;
    segment.weigh(scores, factors, left <= TF_ATTENTION_BLOCK / 2);
  };
  const auto finish_terms = [&](SlotTicket values) {
    await_steps<0>();
    pin(sums);
    values.release();
  };

  SlotTicket keys = rings.slots.take(), values = rings.slots.take();
  tile.await_full();
  keys.await_full();
  turns.await();
  start_row_products(scores, address_of(tile, 0), warp, keys);
  turns.pass();
  await_steps<0>();
  weigh(keys, 0);
  round_pairs(weights, scores);

  TF_NO_UNROLL for (int step = 1; step < steps; ++step) {
    const bool adds = step % segment_steps != 1, starts_segment = step % segment_steps == 0;
    keys = rings.slots.take();
    if constexpr (overlaps_blocks) {
      keys.await_full();
      values.await_full();
      turns.await();
      start_row_products(scores, address_of(tile, 0), warp, keys);
      start_terms(sums, weights, values, adds);
      turns.pass();
    } else {
      values.await_full();
      start_terms(sums, weights, values, adds);
      finish_terms(values);
      keys.await_full();
      start_row_products(scores, address_of(tile, 0), warp, keys);
    }
    if (starts_segment) totals.join_divisors(segment), segment = {};
    await_steps<overlaps_blocks>();
    weigh(keys, step);
    if constexpr (overlaps_blocks) finish_terms(values);
    values = rings.slots.take();

    if (starts_segment) {
      if (step > segment_steps) totals.join_sums(sums, warp);
      totals.keep(sums, warp);
    } else {
      TF_UNROLL for (int i = 0; i < sum_count; ++i) sums[i] *= is_used(i) ? factors[half_of(i)] : 1;
    }
    round_pairs(weights, scores);
  }

  values.await_full();
  turns.await();
  start_terms(sums, weights, values, steps % segment_steps != 1);
  turns.pass();
  totals.join_divisors(segment);
  finish_terms(values);
  if (steps > segment_steps) totals.join_sums(sums, warp);
}

TF_FN void store_segment(const f32 (&sums)[sum_count], const Totals& totals, const Call& call,
                         const Job& job, int warp) {
  const int size = call.p->value_size;
  TF_UNROLL for (int half = 0; half < TF_HALVES; ++half) {
    const Row query = query_in_job(call.p, job, own_row(warp, half));
    if (!query.exists) continue;
    f32* to = sums_of(&call, Partials, query, job.segment);
    if (first_column() == 0) *(float2*)(to + size) = {totals.maxima[half], totals.divisors[half]};
    TF_UNROLL for (int i = 2 * half; i < sum_count; i += 4) {
      if (column_of(i) >= size) continue;
      *(float2*)(to + first_column() + column_of(i)) = {sums[i], sums[i + 1]};
    }
  }
}

TF_FN void compute_rows(Rings& rings, const Call& call, const Job& job, int warp, int key_count) {
  f32 sums[sum_count];
  Totals totals;
  if (key_count > 0) {
    sum_keys(sums, totals, rings, call, job, warp, key_count);
  } else {
    TF_UNROLL for (f32& sum : sums) sum = 0;
  }
  if (call.p->stores_segments) return store_segment(sums, totals, call, job, warp);

  const f32 reciprocals[2] = {tf_reciprocal_narrow(totals.divisors[0]),
                              tf_reciprocal_narrow(totals.divisors[1])};
  store_rows(call, warp, sums, reciprocals, address_for_lane(call, Result, job, warp),
             call.p->value_size);
  if (!call.p->has_log_sum) return;
  const int half = lane() % 2;
  const Row query = query_in_job(call.p, job, own_row(warp, half));
  if (query.exists) {
    store_log_sum(&call, query, half ? totals.maxima[1] : totals.maxima[0],
                  half ? totals.divisors[1] : totals.divisors[0]);
  }
}

// In the steps that it does not need, a warpgroup only keeps the rings turning.
TF_FN void run_job(Rings& rings, const Call& call, const Job& job, int warp) {
  const int key_count = uniform(job.own_keys[warp / 4]);
  if (key_count >= 0) compute_rows(rings, call, job, warp, key_count);
  __syncwarp();
  const int steps = uniform(job.steps), own_steps = steps_for(max(key_count, 0));
  if (own_steps == 0 && steps > 0) rings.tiles.take().pass_on();
  TF_NO_UNROLL for (int i = 2 * own_steps; i < 2 * steps; ++i) rings.slots.take().pass_on();
}

TF_KERNEL_SHARING(TF_THREADS, 1) attention(TF_TENSORS, const TF_GRID_CONSTANT Arguments arguments) {
  const Call call = TF_CALL(&arguments.parameters);
  if (warpgroups == 2 && tf_thread() / 128 == 1) Turns{1, true}.pass();
  run_pipeline(
      arguments, call,
      [&](Rings& rings, Tile tile) { produce_query_tile(rings, arguments, call, tile); },
      [&](Rings& rings, const Job& job, int warp) { run_job(rings, call, job, warp); });
}
