// Joins the segments that another kernel has stored. A thread takes one element of the result.

TF_KERNEL(TF_THREADS) attention(TF_TENSORS, const TF_GRID_CONSTANT Parameters parameters) {
  const Call call = TF_CALL(&parameters);
  const Parameters* p = &parameters;
  enum { loads = 8 };
  const i64 element = (i64)tf_block() * TF_THREADS + tf_thread();
  const int column = (int)(element % p->value_size);
  const Row query = nth_row(element / p->value_size, p->batch, p->key_heads * p->group, p->queries);
  tf_await_previous_kernel();
  tf_admit_next_kernel();
  if (!query.exists) return;

  const Span span = span_of(&call, query);
  const int segments = (span.end - span.first + TF_ATTENTION_SEGMENT - 1) / TF_ATTENTION_SEGMENT;
  Sum maximum = TF_OF_KIND(TF_NO_MAXIMUM_), divisor = 0, total = 0;
  for (int first = 0; first < segments; first += loads) {
    Sum sums[loads], maxima[loads], divisors[loads];
    TF_UNROLL for (int i = 0; i < loads; ++i) {
      const TF_GLOBAL Sum* from = sums_of(&call, Partials, query, TF_MIN(first + i, segments - 1));
      sums[i] = from[column];
      maxima[i] = from[p->value_size];
      divisors[i] = from[p->value_size + 1];
    }
    TF_UNROLL for (int i = 0; i < loads; ++i) {
      if (first + i >= segments) continue;
      const Sum top = TF_OF_SUM(tf_max_)(maximum, maxima[i]);
      const Sum a = TF_OF_KIND(tf_weight_)(maximum, top);
      const Sum b = TF_OF_KIND(tf_weight_)(maxima[i], top);
      maximum = top;
      divisor = TF_OF_KIND(tf_join_segment_)(divisor, a, divisors[i], b);
      total = TF_OF_KIND(tf_join_segment_)(total, a, sums[i], b);
    }
  }
  const Sum result = total * TF_OF_KIND(tf_reciprocal_)(divisor);
  elements_of(&call, Result, query)[column] = to_element(result);
  if (column == 0) store_log_sum(&call, query, maximum, divisor);
  if (p->has_signals && result != result) signals_of(&call)->has_nan = 1;
}
