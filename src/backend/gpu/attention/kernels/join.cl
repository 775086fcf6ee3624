// Joins the segments that another kernel has stored. A block takes one query.
//
// Decoding waits for this, so little is left to do in sequence. As many segments as fit are brought
// into shared memory at once, and the first threads each find the two weights of one segment's
// join.

enum {
  max_segments = 32,  // At a time.
  room_bytes = 20 << 10,
  own_columns = 256 / TF_THREADS,
};

TF_KERNEL(TF_THREADS) attention(TF_TENSORS, const TF_GRID_CONSTANT Parameters parameters) {
  const Call call = TF_CALL(&parameters);
  const Parameters* p = &parameters;
  TF_SHARED uint4 room[room_bytes / 16];
  TF_SHARED Sum weights[max_segments][2];
  const int thread = tf_thread(), size = p->value_size;
  const int bytes = (int)p->strides[Partials].column, pitch = bytes / sizeof(Sum);
  const int fitting = TF_MIN(room_bytes / bytes, max_segments);
  const TF_LOCAL Sum* stored = (const TF_LOCAL Sum*)room;
  const Row query = nth_row(tf_block(), p->batch, p->key_heads * p->group, p->queries);
  tf_admit_next_kernel();
  tf_await_previous_kernel();

  const Span span = span_of(&call, query);
  const int segments = (span.end - span.first + TF_ATTENTION_SEGMENT - 1) / TF_ATTENTION_SEGMENT;
  Sum maximum = TF_OF_KIND(TF_NO_MAXIMUM_), divisor = 0, totals[own_columns] = {0};
  for (int first = 0; first < segments; first += fitting) {
    const int count = TF_MIN(segments - first, fitting);
    const TF_GLOBAL uint4* from = (const TF_GLOBAL uint4*)sums_of(&call, Partials, query, first);
    TF_NO_UNROLL for (int i = thread; i < count * bytes / 16; i += TF_THREADS) {
      tf_copy_to_shared(room + i, from + i);
    }
    tf_finish_copies();
    tf_barrier();

    Sum before = maximum;
    _Pragma("unroll 4") for (int i = 0; i < count; ++i) {
      before = i == thread ? maximum : before;
      maximum = TF_OF_SUM(tf_max_)(maximum, stored[i * pitch + size]);
    }
    if (thread < count) {
      const Sum own = stored[thread * pitch + size], top = TF_OF_SUM(tf_max_)(before, own);
      weights[thread][0] = TF_OF_KIND(tf_weight_)(before, top);
      weights[thread][1] = TF_OF_KIND(tf_weight_)(own, top);
    }
    tf_barrier();

    _Pragma("unroll 4") for (int i = 0; i < count; ++i) {
      const Sum a = weights[i][0], b = weights[i][1];
      divisor = TF_OF_KIND(tf_join_segment_)(divisor, a, stored[i * pitch + size + 1], b);
      TF_UNROLL for (int c = 0; c < own_columns; ++c) {
        const Sum sum = stored[i * pitch + TF_MIN(c * TF_THREADS + thread, size)];
        totals[c] = TF_OF_KIND(tf_join_segment_)(totals[c], a, sum, b);
      }
    }
    tf_barrier();
  }

  if (thread == 0) store_log_sum(&call, query, maximum, divisor);
  TF_UNROLL for (int c = 0; c < own_columns; ++c) {
    if (c * TF_THREADS + thread >= size) continue;
    const Sum result = totals[c] * TF_OF_KIND(tf_reciprocal_)(divisor);
    elements_of(&call, Result, query)[c * TF_THREADS + thread] = to_element(result);
    if (p->has_signals && result != result) signals_of(&call)->has_nan = 1;
  }
}
