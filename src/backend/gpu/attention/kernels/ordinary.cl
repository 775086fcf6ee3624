// The two products of attention in ordinary arithmetic, for every type and device.
//
// A block of threads keeps a tile of TF_ROWS rows in shared memory: queries, or for the gradients
// of keys and values, keys. The rows of the other kind stream past, one for each thread.
//
//     multiply_rows:  each thread multiplies its streamed row with all the tile's rows
//     ...             the products become coefficients, in shared memory
//     add_terms:      each thread runs chains over the streamed rows, for a column of some rows
//
// A hidden pair has the coefficient -0, which no visible one has. Its terms are left out, so what
// the streamed row holds cannot matter.

enum {
  threads = TF_ATTENTION_BLOCK,
  pitch = threads + TF_ATTENTION_LANES,  // Of coefficients. The gap spreads rows over the banks.
  threads_across = TF_MIN(TF_COLUMNS, threads),
  own_columns = TF_COLUMNS / threads_across,
  own_rows = TF_ROWS * threads_across / threads,
  own_sums = own_rows * own_columns,
};

#define TF_SHARED_SUMS(name, count) TF_SHARED Sum name[count] __attribute__((aligned(16)))
#define TF_HIDDEN ((Sum)(-0.0F))

// The group step is long enough that one copy of it serves all rows.
#if TF_ELEMENT_BYTES == 2
#define TF_OVER_ROWS TF_NO_UNROLL
#else
#define TF_OVER_ROWS TF_UNROLL
#endif

TF_FN bool is_hidden(Sum x) { return TF_OF_SUM(tf_bits_)(x) == TF_OF_SUM(tf_bits_)(TF_HIDDEN); }
TF_FN Sum as_visible(Sum x) { return x + 0; }
TF_FN Sum as_coefficient(Sum x) { return as_visible(TF_WIDEN(TF_NARROW(x))); }

// The row in the tile and the column of a thread's sum number `i`.
TF_FN int row_of_sum(int i) { return tf_thread() / threads_across * own_rows + i % own_rows; }
TF_FN int column_of_sum(int i) { return tf_thread() % threads_across + i / own_rows * threads; }

TF_FN Row row_in_tile(const Parameters* p, Tile tile, bool holds_queries, int row) {
  return holds_queries ? query_in_tile(p, tile, row) : key_at(p, tile, tile.row + row);
}

// Takes 16 terms into a chain.
TF_FN Sum continue_chain(Sum chain, const Sum* a, const Sum* b) {
#if TF_ELEMENT_BYTES == 2
  return tf_group_step(chain, a, b, TF_OF_TYPE(TF_LEAST_EXPONENT_));
#else
  TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; ++k) chain = TF_OF_SUM(tf_fma_)(a[k], b[k], chain);
  return chain;
#endif
}

// Brings a tile's rows into shared memory, with zeros around them.
TF_FN void load_tile(TF_LOCAL Sum* to, const Call* call, int role, Tile tile, bool holds_queries,
                     int size) {
  TF_NO_UNROLL for (int i = tf_thread(); i < TF_ROWS * TF_COLUMNS; i += threads) {
    const Row row = row_in_tile(call->p, tile, holds_queries, i / TF_COLUMNS);
    const int column = i % TF_COLUMNS;
    to[i] = row.exists && column < size ? TF_WIDEN(elements_of(call, role, row)[column]) : 0;
  }
}

// Gives the product of a streamed row with each row of the tile.
TF_FN void multiply_rows(Sum* products, const TF_LOCAL Sum* tile, const Call* call, int role,
                         Row row, int size) {
  enum { run = 16 / TF_ELEMENT_BYTES };
  const TF_GLOBAL char* from = row_of(call, role, row);
  TF_UNROLL for (int r = 0; r < TF_ROWS; ++r) products[r] = 0;
  TF_NO_UNROLL for (int first = 0; row.exists && first < size; first += TF_GROUP_SIZE) {
    Sum x[TF_GROUP_SIZE];
    TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; k += run) {
      u32 words[4];
      load_run(words, from + (first + k) * TF_ELEMENT_BYTES, 16, 16, first + k < size);
      TF_UNROLL for (int i = 0; i < run; ++i) {
        const u64 bits = get_bits(words, i * TF_ELEMENT_BYTES, TF_ELEMENT_BYTES);
        x[k + i] = TF_WIDEN(TF_OF_TYPE(value_of_)(bits));
      }
    }
    TF_OVER_ROWS for (int r = 0; r < TF_ROWS; ++r) {
      Sum y[TF_GROUP_SIZE];
      TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; ++k) y[k] = tile[r * TF_COLUMNS + first + k];
      products[r] = continue_chain(products[r], x, y);
    }
  }
}

// One group of terms, for a column of the thread's rows. A hidden term with a finite `x` is 0 as it
// stands, so `x` need be cleared only otherwise.
TF_FN void add_group(Sum* sums, const TF_LOCAL Sum* coefficients, const Sum* x, bool clears) {
  TF_OVER_ROWS for (int r = 0; r < own_rows; ++r) {
    Sum y[TF_GROUP_SIZE], kept[TF_GROUP_SIZE];
    TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; ++k) {
      y[k] = coefficients[row_of_sum(r) * pitch + k];
      kept[k] = clears && is_hidden(y[k]) ? 0 : x[k];
    }
    sums[r] = continue_chain(sums[r], y, kept);
  }
}

// Takes `count` streamed rows, from `start` on, into the thread's chains.
TF_FN void add_terms(Sum* sums, const TF_LOCAL Sum* coefficients, const Call* call, int role,
                     Row start, int count, int size) {
  const i64 stride = call->p->strides[role].row / TF_ELEMENT_BYTES;
  TF_UNROLL for (int i = 0; i < own_sums; i += own_rows) {
    const TF_GLOBAL Element* from = elements_of(call, role, start) + column_of_sum(i);
    TF_NO_UNROLL for (int first = 0; column_of_sum(i) < size && first < count;
                      first += TF_GROUP_SIZE) {
      Sum x[TF_GROUP_SIZE], zero_if_finite = 0;
      TF_UNROLL for (int k = 0; k < TF_GROUP_SIZE; ++k) {
        x[k] = first + k < count ? TF_WIDEN(from[(first + k) * stride]) : 0;
        zero_if_finite = TF_OF_SUM(tf_fma_)(x[k], 0, zero_if_finite);
      }
      if (TF_ELEMENT_BYTES > 2 && zero_if_finite == 0) {
        add_group(sums + i, coefficients + first, x, false);
      } else {
        add_group(sums + i, coefficients + first, x, true);
      }
    }
  }
}

// Whether a query sees a key, and if so with what score.
TF_FN bool find_score(Sum* score, const Call* call, Row query, Span span, int key, Sum product) {
  Sum bias = 0;
  bool is_visible = key >= span.first && key < span.end;
  if (is_visible && !span.is_plain) {
    const TF_GLOBAL char* entry = row_of(call, Mask, query) + key * call->p->strides[Mask].column;
    is_visible = decode_mask(call->p, load_mask(call->p, entry), &bias);
  }
  *score = TF_OF_KIND(tf_score_)(product, score_factor(call->p), bias);
  return is_visible;
}

// ---- Passes. A tile's queries are taken together only if they have the same first key ----

// The keys of the pass that follows the one from key `after`. None is left if `first` is TF_NO_KEY.
TF_FN Span next_pass(const TF_LOCAL Span* spans, int after) {
  Span pass = {TF_NO_KEY, -1, 0, 0};
  TF_NO_UNROLL for (int r = 0; r < TF_ROWS; ++r) {
    const int first = spans[r].first;
    if (first <= after || first > pass.first) continue;
    pass.end = first < pass.first ? spans[r].end : TF_MAX(pass.end, spans[r].end);
    pass.first = first;
  }
  return pass;
}

// Queries that see no key make the first pass.
TF_FN Span first_pass(const TF_LOCAL Span* spans) { return next_pass(spans, -2); }

// ---- Repairs. After the tensor cores, only the tiles in which they left a NaN are computed ----

TF_FN bool has_work(const Call* call) { return !call->p->repairs || signals_of(call)->has_nan; }

// Sets `found` to item + 1 if the tile needs computing on account of this tensor.
TF_FN void look_for_work(TF_LOCAL u32* found, u32 item, const Call* call, int role, Tile tile,
                         bool holds_queries, int size) {
  bool is_needed = !call->p->repairs && tf_thread() == 0;
  TF_NO_UNROLL for (int i = 0; call->p->repairs && i < own_sums; ++i) {
    const Row row = row_in_tile(call->p, tile, holds_queries, row_of_sum(i));
    if (!row.exists || column_of_sum(i) >= size) continue;
    const Sum x = TF_WIDEN(elements_of(call, role, row)[column_of_sum(i)]);
    is_needed |= x != x;
  }
  if (is_needed) *found = item + 1;
}
