// A thread finds the best entry of one group of elements. Rank the groups by those bests: the best
// k of the row all lie in the first k groups. So this is the only pass that reads the whole input,
// and it does next to nothing else.

TF_KERNEL_SHARING(TF_THREADS, 4) topk(TF_TOPK_PARAMETERS) {
  // Neighbouring threads read neighbouring memory, whichever way the rows lie.
  const i64 thread = (p.first_block + tf_block()) * TF_THREADS + tf_thread();
  if (thread >= p.rows * p.out_count) return;
  const i64 number = TF_IS_COLUMNS ? thread % p.rows : thread / p.out_count;
  const i64 group = TF_IS_COLUMNS ? thread / p.rows : thread % p.out_count;
  TF_FIND_ROW(row, number)

  Entry best = TF_NO_ENTRY;
  TF_NO_UNROLL for (int first = 0; first < TF_GROUP_SIZE; first += TF_ITEMS) {
    Entry members[TF_ITEMS];
    TF_UNROLL for (int i = 0; i < TF_ITEMS; i += TF_VECTOR) {
      const Bits index = member_of(group, first + i);
      read_elements(members + i, TF_VECTOR, row, index, index < (Bits)row.length);
    }
    tf_end_loads();
    const Entry found = best_of(members);
    best = beats(found, best) ? found : best;
  }
  row.to[group] = best;
}
