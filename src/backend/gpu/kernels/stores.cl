// Stores one operand's share of a pack.

TF_FN void store_runs(Cursor cursor, Access a, const u32* words, int run, int count) {
  const int widest = access_bytes(run * a.size, 16);
  TF_UNROLL for (int e = 0; e < TF_WIDTH * a.depth; e += run) {
    if (position_of(a, e) >= count) continue;
    TF_GLOBAL char* to = address(cursor, a, e);
    // Narrow stores are slow, and often only a row's last group needs them.
    if (TF_WIDTH > 1 && a.alignment < widest && (size_t)to % widest == 0) {
      store_run(to, words, offset_in_words(a, e), run * a.size, widest);
    } else {
      store_run(to, words, offset_in_words(a, e), run * a.size, a.alignment);
    }
  }
}

// Stores `count` positions from `first`.
TF_FN void store(const Thread* t, Access a, const u32* words, Index first, int count) {
#if TF_OUTBOXES > 0
  if (a.outbox >= 0 && (TF_FITTED || count == TF_DEPTH)) {
    put_in_outbox(t, a, words, first, count);
    return;
  }
#endif
  if (count >= a.depth) {
    store_runs(cursor_at(t, a, first), a, words, a.run, a.depth);
  } else {
    store_runs(cursor_at(t, a, first), a, words, 1, count);
  }
}
