// A block finds the best k of a span of TF_THREADS * TF_ITEMS entries, and sorts them.
//
// With TF_FILTERS it sorts only a few. Each thread finds its own best, and the k-th best of those
// is a bar that at least k entries reach. Only k threads hold any that do, so at most k * TF_ITEMS
// entries survive, and mostly little over k.

// A bitonic sort, best first. `size` is a power of two.
TF_FN void sort_entries(TF_LOCAL Entry* entries, int size) {
  TF_NO_UNROLL for (int width = 2; width <= size; width *= 2) {
    TF_NO_UNROLL for (int gap = width / 2; gap > 0; gap /= 2) {
      tf_barrier();
      TF_NO_UNROLL for (int pair = tf_thread(); pair < size / 2; pair += TF_THREADS) {
        const int low = 2 * pair - (pair & (gap - 1));
        const Entry a = entries[low];
        const Entry b = entries[low + gap];
        if (beats(b, a) == ((low & width) == 0)) entries[low] = b, entries[low + gap] = a;
      }
    }
  }
  tf_barrier();
}

TF_KERNEL(TF_THREADS) topk(TF_TOPK_PARAMETERS) {
  TF_SHARED Entry sorted[TF_CAPACITY];
  tf_await_previous_kernel();

  // Neighbouring blocks take neighbouring rows, which share cache lines if the rows are columns.
  const i64 block = p.first_block + tf_block();
  const i64 span = block / p.rows;
  TF_FIND_ROW(row, block - span * p.rows)
  const i64 first = span * p.span;
  int count = (int)lesser(p.span, p.count - first);

  Entry mine[TF_ITEMS];
  TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
    const int at = i * TF_THREADS + tf_thread();
    mine[i] = read_entry(row, first + at, at < count);
  }

#if TF_FILTERS
  TF_SHARED u32 survivors;
  if (tf_thread() == 0) survivors = 0;
  Entry best = mine[0];
  TF_UNROLL for (int i = 1; i < TF_ITEMS; ++i) best = beats(mine[i], best) ? mine[i] : best;
  sorted[tf_thread()] = best;
  sort_entries(sorted, TF_THREADS);
  const Entry bar = sorted[lesser(p.k, count) - 1];
  tf_barrier();
  TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
    if (!beats(bar, mine[i])) sorted[tf_shared_add(&survivors, 1)] = mine[i];
  }
  tf_barrier();
  count = (int)survivors;
#else
  TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) sorted[i * TF_THREADS + tf_thread()] = mine[i];
#endif

  int size = 1;
  while (size < count) size *= 2;
  if (TF_FILTERS) {
    for (int at = count + tf_thread(); at < size; at += TF_THREADS) sorted[at] = TF_NO_ENTRY;
  }
  sort_entries(sorted, size);
  for (int at = tf_thread(); at < lesser(p.k, count); at += TF_THREADS) {
    write_entry(row, span * lesser(p.k, p.span) + at, sorted[at]);
  }
}
