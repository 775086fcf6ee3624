// The gradients of the queries in ordinary arithmetic, or with TF_STORES_SCORES those of the
// scores. It leaves each query's delta for the kernel that follows.

typedef struct {
  Sum queries[TF_ROWS * TF_COLUMNS];
  Sum gradients[TF_ROWS * TF_COLUMNS];  // Of the results.
  Sum coefficients[TF_ROWS * pitch];
  Sum lanes[TF_ROWS * TF_ATTENTION_LANES];
  Sum log_sums[TF_ROWS], deltas[TF_ROWS];
  Span spans[TF_ROWS];
  u32 found;
} Shared;

TF_FN void prepare_queries(TF_LOCAL Shared* shared, const Call* call, Tile tile) {
  const Parameters* p = call->p;
  const int thread = tf_thread();
  if (thread < TF_ROWS * TF_ATTENTION_LANES) {
    const Row query = query_in_tile(p, tile, thread / TF_ATTENTION_LANES);
    Sum lane = 0;
    for (int d = thread % TF_ATTENTION_LANES; query.exists && d < p->value_size;
         d += TF_ATTENTION_LANES) {
      lane = TF_OF_SUM(tf_fma_)(TF_WIDEN(elements_of(call, ResultGradient, query)[d]),
                                TF_WIDEN(elements_of(call, Result, query)[d]), lane);
    }
    shared->lanes[thread] = lane;
  }
  tf_barrier();
  if (thread < TF_ROWS) {
    const Row query = query_in_tile(p, tile, thread);
    Sum lanes[TF_ATTENTION_LANES];
    TF_UNROLL for (int i = 0; i < TF_ATTENTION_LANES; ++i) {
      lanes[i] = shared->lanes[thread * TF_ATTENTION_LANES + i];
    }
    shared->deltas[thread] = TF_OF_KIND(tf_join_lanes_)(lanes);
    shared->log_sums[thread] = query.exists ? *sums_of(call, LogSum, query, 0) : 0;
    shared->spans[thread] = span_of(call, query);
    if (query.exists && !TF_STORES_SCORES)
      *sums_of(call, Deltas, query, 0) = shared->deltas[thread];
  }
  tf_barrier();
}

// Gives the gradient of each query's score for this thread's key, or TF_HIDDEN.
TF_FN void find_score_gradients(Sum* gradients, const TF_LOCAL Shared* shared, const Call* call,
                                Tile tile, Row key) {
  const Parameters* p = call->p;
  Sum products[TF_ROWS];
  multiply_rows(products, shared->queries, call, Keys, key, p->size);
  multiply_rows(gradients, shared->gradients, call, Values, key, p->value_size);
  TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
    Sum score;
    const bool is_visible = find_score(&score, call, query_in_tile(p, tile, r), shared->spans[r],
                                       key.index, products[r]);
    const Sum weight = TF_OF_KIND(tf_weight_)(score, shared->log_sums[r]);
    gradients[r] = is_visible ? as_visible(weight * (gradients[r] - shared->deltas[r])) : TF_HIDDEN;
  }
}

TF_FN void store_score_gradients(const TF_LOCAL Shared* shared, const Call* call, Tile tile) {
  const Parameters* p = call->p;
  for (int key = tf_thread(); key < p->keys; key += threads) {
    Sum gradients[TF_ROWS];
    find_score_gradients(gradients, shared, call, tile, key_at(p, tile, key));
    TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
      const Row query = query_in_tile(p, tile, r);
      if (!query.exists) continue;
      *sums_of(call, ScoreGradient, query, key) = TF_OF_SUM(tf_canonical_)(gradients[r] + 0);
    }
  }
}

TF_FN void run_pass(TF_LOCAL Shared* shared, const Call* call, Tile tile, Span pass) {
  const Parameters* p = call->p;
  Sum sums[own_sums];
  TF_UNROLL for (int i = 0; i < own_sums; ++i) sums[i] = 0;
  for (int block = pass.first; block < pass.end; block += threads) {
    const int key = block + tf_thread();
    Sum gradients[TF_ROWS];
    find_score_gradients(gradients, shared, call, tile,
                         make_row(tile.batch, tile.key_head, key, key < pass.end));
    TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
      shared->coefficients[r * pitch + tf_thread()] =
          is_hidden(gradients[r]) ? TF_HIDDEN : as_coefficient(gradients[r]);
    }
    tf_barrier();
    add_terms(sums, shared->coefficients, call, Keys, key_at(p, tile, block),
              TF_MIN(pass.end - block, threads), p->size);
    tf_barrier();
  }
  TF_OVER_ROWS for (int i = 0; i < own_sums; ++i) {
    if (shared->spans[row_of_sum(i)].first != pass.first || column_of_sum(i) >= p->size) continue;
    elements_of(call, QueryGradient, query_in_tile(p, tile, row_of_sum(i)))[column_of_sum(i)] =
        to_element(sums[i] * gradient_scale(p));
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
    look_for_work(&shared.found, item, &call, QueryGradient, tile, true, p->size);
    load_tile(shared.queries, &call, Queries, tile, true, p->size);
    load_tile(shared.gradients, &call, ResultGradient, tile, true, p->value_size);
    prepare_queries(&shared, &call, tile);
#if TF_STORES_SCORES
    store_score_gradients(&shared, &call, tile);
#else
    for (Span pass = first_pass(shared.spans); shared.found == item + 1 && pass.first != TF_NO_KEY;
         pass = next_pass(shared.spans, pass.first)) {
      run_pass(&shared, &call, tile, pass);
    }
#endif
  }
}
