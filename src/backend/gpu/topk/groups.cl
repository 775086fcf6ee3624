// A thread finds the best entry of one group of elements. Rank the groups by those bests: the best
// k of the row all lie in the first k groups. So this is the only pass that reads the whole input,
// and it does next to nothing else.

TF_KERNEL(TF_THREADS) topk(TF_TOPK_PARAMETERS) {
  // Neighbouring threads read neighbouring memory, whichever way the rows lie.
  const i64 thread = (p.first_block + tf_block()) * TF_THREADS + tf_thread();
  if (thread >= p.rows * p.groups) return;
  const i64 number = TF_IS_COLUMNS ? thread % p.rows : thread / p.groups;
  const i64 group = TF_IS_COLUMNS ? thread / p.rows : thread % p.groups;
  TF_FIND_ROW(row, number)

  Entry best = TF_NO_ENTRY;
  TF_NO_UNROLL for (int first = 0; first < TF_GROUP_SIZE; first += TF_ITEMS) {
    Entry members[TF_ITEMS];
    TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) members[i] =
        read_element(row, member_of(row, group, first + i));
    TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) best = beats(members[i], best) ? members[i] : best;
  }
  row.to[group] = best;
}
