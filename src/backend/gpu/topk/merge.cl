// Merges the sorted runs of each span. A thread takes one entry, and its rank is the number of
// entries that beat it.

TF_FN i64 count_better(Row row, i64 first, i64 count, Entry entry) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = (low + count) / 2;
    if (beats(read_entry(row, first + middle, true), entry)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

TF_KERNEL(TF_THREADS) topk(TF_TOPK_PARAMETERS) {
  tf_await_previous_kernel();

  const i64 thread = (p.first_block + tf_block()) * TF_THREADS + tf_thread();
  const i64 number = thread / p.count;
  if (number >= p.rows) return;
  TF_FIND_ROW(row, number)
  const i64 at = thread - number * p.count;
  const i64 span = TF_IS_LAST_PASS ? 0 : at / p.span;
  const i64 end = lesser((span + 1) * p.span, p.count);

  const Entry entry = read_entry(row, at, true);
  i64 rank = 0;
  for (i64 first = span * p.span; first < end && rank < p.k; first += p.run) {
    const bool is_own = at >= first && at < first + p.run;
    rank += is_own ? at - first : count_better(row, first, lesser(p.run, end - first), entry);
  }
  if (rank < p.k) write_entry(row, span * lesser(p.k, p.span) + rank, entry);
}
