// The forward pass in ordinary arithmetic.
//
// Beside its part in the products, each of the first threads is one lane of one query's divisor. A
// query's lanes all keep its maxima, and tell the other threads what to multiply their sums by.

typedef struct {
  Sum queries[TF_ROWS * TF_COLUMNS];
  Sum weights[TF_ROWS * pitch];  // First the scores.
  Sum lanes[TF_ROWS * TF_ATTENTION_LANES];
  Sum factors[2][TF_ROWS];
  Span spans[TF_ROWS];
  u32 found;
} Shared;

// A lane's view of a segment, or of the segments that have been joined.
typedef struct {
  Sum maximum, divisor;
} Weighing;

TF_FN bool is_lane(void) { return tf_thread() < TF_ROWS * TF_ATTENTION_LANES; }
TF_FN int row_of_lane(void) { return tf_thread() / TF_ATTENTION_LANES; }

// Gives each lane the values of all lanes of its query.
TF_FN void exchange_lanes(Sum* all, TF_LOCAL Shared* shared, Sum own) {
  if (is_lane()) shared->lanes[tf_thread()] = own;
  tf_barrier();
  TF_UNROLL for (int i = 0; i < TF_ATTENTION_LANES; ++i) {
    all[i] = shared->lanes[row_of_lane() % TF_ROWS * TF_ATTENTION_LANES + i];
  }
}

// Turns a block's scores into weights, and gives the factor for what came before it.
TF_FN void weigh_scores(Weighing* segment, TF_LOCAL Shared* shared) {
  TF_LOCAL Sum* own = shared->weights + row_of_lane() * pitch + tf_thread() % TF_ATTENTION_LANES;
  Sum top = segment->maximum, tops[TF_ATTENTION_LANES];
  for (int k = 0; is_lane() && k < threads; k += TF_ATTENTION_LANES) {
    top = is_hidden(own[k]) ? top : TF_OF_SUM(tf_max_)(top, own[k]);
  }
  exchange_lanes(tops, shared, top);
  TF_UNROLL for (int i = 0; i < TF_ATTENTION_LANES; ++i) top = TF_OF_SUM(tf_max_)(top, tops[i]);
  const Sum factor = TF_OF_KIND(tf_weight_)(segment->maximum, top);
  segment->maximum = top;
  segment->divisor *= factor;
  for (int k = 0; is_lane() && k < threads; k += TF_ATTENTION_LANES) {
    if (is_hidden(own[k])) continue;
    const Sum weight = TF_OF_KIND(tf_weight_)(own[k], top);
    segment->divisor += weight;
    own[k] = as_coefficient(weight);
  }
  if (is_lane()) shared->factors[0][row_of_lane()] = factor;
  tf_barrier();
}

TF_FN Weighing sum_segment(Sum* sums, TF_LOCAL Shared* shared, const Call* call, Tile tile,
                           int begin, int end) {
  const Parameters* p = call->p;
  Weighing segment = {TF_OF_KIND(TF_NO_MAXIMUM_), 0};
  TF_UNROLL for (int i = 0; i < own_sums; ++i) sums[i] = 0;
  for (int block = begin; block < end; block += threads) {
    const int key = block + tf_thread();
    Sum products[TF_ROWS];
    multiply_rows(products, shared->queries, call, Keys,
                  make_row(tile.batch, tile.key_head, key, key < end), p->size);
    TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
      Sum score;
      const bool is_visible =
          find_score(&score, call, query_in_tile(p, tile, r), shared->spans[r], key, products[r]);
      shared->weights[r * pitch + tf_thread()] = is_visible ? as_visible(score) : TF_HIDDEN;
    }
    tf_barrier();
    weigh_scores(&segment, shared);
    TF_UNROLL for (int i = 0; i < own_sums; ++i) sums[i] *= shared->factors[0][row_of_sum(i)];
    add_terms(sums, shared->weights, call, Values, key_at(p, tile, block),
              TF_MIN(end - block, threads), p->value_size);
    tf_barrier();
  }
  Sum lanes[TF_ATTENTION_LANES];
  exchange_lanes(lanes, shared, segment.divisor);
  segment.divisor = TF_OF_KIND(tf_join_lanes_)(lanes);
  return segment;
}

// Hands two numbers from each query's lanes to all threads.
TF_FN void publish(TF_LOCAL Shared* shared, Sum a, Sum b) {
  tf_barrier();
  if (is_lane()) shared->factors[0][row_of_lane()] = a, shared->factors[1][row_of_lane()] = b;
  tf_barrier();
}

TF_FN void store_segment(const Sum* sums, Weighing segment, int number, TF_LOCAL Shared* shared,
                         const Call* call, Tile tile, int first) {
  const Parameters* p = call->p;
  TF_OVER_ROWS for (int i = 0; i < own_sums; ++i) {
    if (shared->spans[row_of_sum(i)].first != first || column_of_sum(i) >= p->value_size) continue;
    const Row query = query_in_tile(p, tile, row_of_sum(i));
    sums_of(call, Partials, query, number)[column_of_sum(i)] = sums[i];
  }
  if (is_lane() && shared->spans[row_of_lane()].first == first) {
    TF_GLOBAL Sum* to = sums_of(call, Partials, query_in_tile(p, tile, row_of_lane()), number);
    to[p->value_size] = segment.maximum;
    to[p->value_size + 1] = segment.divisor;
  }
}

TF_FN void run_pass(TF_LOCAL Shared* shared, const Call* call, Tile tile, Span pass) {
  const Parameters* p = call->p;
  Weighing joined = {TF_OF_KIND(TF_NO_MAXIMUM_), 0};
  Sum totals[own_sums];
  TF_UNROLL for (int i = 0; i < own_sums; ++i) totals[i] = 0;

  for (int n = tile.split; pass.first + n * TF_ATTENTION_SEGMENT < pass.end; n += p->splits) {
    const int begin = pass.first + n * TF_ATTENTION_SEGMENT;
    Sum sums[own_sums];
    const Weighing segment = sum_segment(sums, shared, call, tile, begin,
                                         TF_MIN(pass.end, begin + TF_ATTENTION_SEGMENT));
    if (p->stores_segments) store_segment(sums, segment, n, shared, call, tile, pass.first);
    const Sum top = TF_OF_SUM(tf_max_)(joined.maximum, segment.maximum);
    const Sum a = TF_OF_KIND(tf_weight_)(joined.maximum, top);
    const Sum b = TF_OF_KIND(tf_weight_)(segment.maximum, top);
    joined.maximum = top;
    joined.divisor = TF_OF_KIND(tf_join_segment_)(joined.divisor, a, segment.divisor, b);
    publish(shared, a, b);
    TF_UNROLL for (int i = 0; i < own_sums; ++i) {
      totals[i] = TF_OF_KIND(tf_join_segment_)(totals[i], shared->factors[0][row_of_sum(i)],
                                               sums[i], shared->factors[1][row_of_sum(i)]);
    }
  }

  publish(shared, TF_OF_KIND(tf_reciprocal_)(joined.divisor), 0);
  if (p->stores_segments) return;
  TF_OVER_ROWS for (int i = 0; i < own_sums; ++i) {
    const int r = row_of_sum(i);
    if (shared->spans[r].first != pass.first || column_of_sum(i) >= p->value_size) continue;
    elements_of(call, Result, query_in_tile(p, tile, r))[column_of_sum(i)] =
        to_element(totals[i] * shared->factors[0][r]);
  }
  if (is_lane() && shared->spans[row_of_lane()].first == pass.first) {
    store_log_sum(call, query_in_tile(p, tile, row_of_lane()), joined.maximum, joined.divisor);
  }
}

TF_KERNEL(TF_ATTENTION_BLOCK) attention(TF_TENSORS, const TF_GRID_CONSTANT Parameters parameters) {
  const Call call = TF_CALL(&parameters);
  const Parameters* p = &parameters;
  TF_SHARED Shared shared __attribute__((aligned(16)));
  tf_admit_next_kernel();
  tf_await_previous_kernel();
  const u32 items = has_work(&call) ? p->items : 0;
  if (tf_thread() == 0) shared.found = 0;

  for (u32 item = tf_block(); item < items; item += p->blocks) {
    const Tile tile = find_tile(p, item, true);
    tf_barrier();
    look_for_work(&shared.found, item, &call, Result, tile, true, p->value_size);
    load_tile(shared.queries, &call, Queries, tile, true, p->size);
    if (tf_thread() < TF_ROWS) {
      shared.spans[tf_thread()] = span_of(&call, query_in_tile(p, tile, tf_thread()));
    }
    tf_barrier();
    for (Span pass = first_pass(shared.spans); shared.found == item + 1 && pass.first != TF_NO_KEY;
         pass = next_pass(shared.spans, pass.first)) {
      run_pass(&shared, &call, tile, pass);
    }
  }
}
