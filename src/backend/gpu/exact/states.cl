// Merges the states of exact sums. A block takes a row, and its threads each add up one word of
// every so many of the row's states. One thread then rounds.

typedef struct {
  Rows rows;
  i64 length;  // The states in a row.
  i64 stride;
  i64 row_step;
} Parameters;

// The total of one word over states `slice`, `slice + TF_SLICES` and so on. The flags become two
// counts of 32 bits, one of each infinity.
TF_FN i64 total_of(const TF_GLOBAL char* states, const Parameters* p, int slice, int word) {
  u64 total = 0;
  u64 of_negatives = 0;
  u32 any_flags = 0;
  const TF_GLOBAL char* state = states + slice * p->stride;
  _Pragma("unroll 8") for (int left = (int)p->length - slice; left > 0; left -= TF_SLICES) {
    const u32 value = ((const TF_GLOBAL u32*)state)[word];
    const u32 flags = ((const TF_GLOBAL u32*)state)[TF_STATE_FLAGS];
    total += value;
    of_negatives += (u64)value * (flags / TF_STATE_IS_NEGATIVE);
    any_flags |= flags;
    state += TF_SLICES * p->stride;
  }
  if (word != TF_STATE_FLAGS)
    return (i64)(word < TF_STATE_DIGITS ? total : total - 2 * of_negatives);
  return (any_flags & TF_PLUS_INFINITY) + ((i64)(any_flags & TF_MINUS_INFINITY) << 31);
}

TF_FN void store_totals(TF_LOCAL i64* totals, TF_GLOBAL char* to, struct ExactTarget target) {
  ExactDigits sum = {totals + TF_STATE_DIGITS};
  tf_exact_start(&sum);
  sum.count = (i64)((u64)totals[0] + ((u64)totals[1] << 32));
  if ((u32)totals[TF_STATE_FLAGS] != 0) sum.specials |= TF_PLUS_INFINITY;
  if (totals[TF_STATE_FLAGS] >> 32 != 0) sum.specials |= TF_MINUS_INFINITY;
  find_used_digits(&sum);
  store_sum(&sum, to, target);
}

TF_KERNEL(TF_THREADS)
exact_sum(TF_POINTER_PARAMETER(states), TF_POINTER_PARAMETER(out),
          const TF_GRID_CONSTANT Parameters p) {
  TF_SHARED i64 totals[TF_SLICES * TF_STATE_WORDS];
  tf_await_previous_kernel();
  for (i64 row = tf_block(); row < p.rows.count; row += p.row_step) {
    i64 offsets[TF_OPERANDS];
    find_row(&p.rows, row, offsets);
    const TF_GLOBAL char* const first = TF_POINTER(states) + offsets[TF_X];
    for (int slot = tf_thread(); slot < TF_SLICES * TF_STATE_WORDS; slot += TF_THREADS) {
      totals[slot] = total_of(first, &p, slot / TF_STATE_WORDS, slot % TF_STATE_WORDS);
    }
    tf_barrier();
    for (int word = tf_thread(); word < TF_STATE_WORDS; word += TF_THREADS) {
      i64 total = 0;
      for (int slice = 0; slice < TF_SLICES; ++slice)
        total += totals[slice * TF_STATE_WORDS + word];
      totals[word] = total;
    }
    tf_barrier();
    if (tf_thread() == 0) store_totals(totals, TF_POINTER(out) + offsets[TF_OUT], p.rows.target);
    tf_barrier();
  }
}
