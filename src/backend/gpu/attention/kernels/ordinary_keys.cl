// The gradients of the keys and values in ordinary arithmetic. Queries stream past a tile of keys.

typedef struct {
  Sum keys[TF_ROWS * TF_COLUMNS];
  Sum values[TF_ROWS * TF_COLUMNS];
  Sum weights[TF_ROWS * pitch];
  Sum score_gradients[TF_ROWS * pitch];
  u32 found;
} Shared;

TF_FN void find_coefficients(TF_LOCAL Shared* shared, const Call* call, Tile tile, Row query) {
  const Parameters* p = call->p;
  const Span span = span_of(call, query);
  query.exists = span.first < tile.row + TF_ROWS && span.end > tile.row;
  const Sum log_sum = query.exists ? *sums_of(call, LogSum, query, 0) : 0;
  const Sum delta = query.exists ? *sums_of(call, Deltas, query, 0) : 0;
  Sum products[TF_ROWS], gradients[TF_ROWS];
  multiply_rows(products, shared->keys, call, Queries, query, p->size);
  multiply_rows(gradients, shared->values, call, ResultGradient, query, p->value_size);
  TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
    Sum score;
    const bool is_visible = find_score(&score, call, query, span, tile.row + r, products[r]);
    const Sum weight = TF_OF_KIND(tf_weight_)(score, log_sum);
    shared->weights[r * pitch + tf_thread()] = is_visible ? as_coefficient(weight) : TF_HIDDEN;
    shared->score_gradients[r * pitch + tf_thread()] =
        is_visible ? as_coefficient(weight * (gradients[r] - delta)) : TF_HIDDEN;
  }
}

TF_FN void run_tile(TF_LOCAL Shared* shared, const Call* call, Tile tile, bool is_needed) {
  const Parameters* p = call->p;
  Sum key_sums[own_sums], value_sums[own_sums];
  TF_UNROLL for (int i = 0; i < own_sums; ++i) key_sums[i] = value_sums[i] = 0;
  for (int member = 0; is_needed && member < p->group; ++member) {
    const int head = tile.key_head * p->group + member;
    const Reach reach = reach_of(call, tile, head);
    for (int first = reach.begin; first < reach.end; first += threads) {
      const int query = first + tf_thread(), count = TF_MIN(reach.end - first, threads);
      find_coefficients(shared, call, tile, make_row(tile.batch, head, query, query < reach.end));
      tf_barrier();
      const Row start = make_row(tile.batch, head, first, true);
      add_terms(key_sums, shared->score_gradients, call, Queries, start, count, p->size);
      add_terms(value_sums, shared->weights, call, ResultGradient, start, count, p->value_size);
      tf_barrier();
    }
  }
  TF_OVER_ROWS for (int i = 0; i < own_sums; ++i) {
    const Row key = key_at(p, tile, tile.row + row_of_sum(i));
    const int column = column_of_sum(i);
    if (!is_needed || !key.exists) continue;
    if (column < p->size) {
      elements_of(call, KeyGradient, key)[column] = to_element(key_sums[i] * gradient_scale(p));
    }
    if (column < p->value_size) {
      elements_of(call, ValueGradient, key)[column] = to_element(value_sums[i]);
    }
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
    const Tile tile = find_tile(p, item, false);
    tf_barrier();
    look_for_work(&shared.found, item, &call, KeyGradient, tile, false, p->size);
    look_for_work(&shared.found, item, &call, ValueGradient, tile, false, p->value_size);
    load_tile(shared.keys, &call, Keys, tile, false, p->size);
    load_tile(shared.values, &call, Values, tile, false, p->value_size);
    tf_barrier();
    run_tile(&shared, &call, tile, shared.found == item + 1);
  }
}
