// Stores one operand's share of a pack.

#if TF_REALIGNS
// Stores the 16-byte packs that the first `count` lanes hold, which lie back to back but are not
// aligned. Memory takes narrow stores several times as slowly as aligned vectors. So each lane
// fetches the end of the pack before its own, and writes the aligned vector in which its own
// starts. The two ends are written by the element. All lanes take part.
//
//   packs        [ lane 0 ][ lane 1 ][ lane 2 ]
//   vectors  |   ends  |  lane 1 |  lane 2 |  ends   |
TF_FN void store_realigned(const Thread* t, TF_GLOBAL char* to, const u32* words, int size,
                           int count) {
  const int early = (int)((size_t)to & 15);
  const int before = ((t->lane > 0 ? t->lane : count) - 1) & (TF_LANES - 1);
  u32 both[8];
  TF_UNROLL for (int k = 0; k < 4; ++k) {
    both[k] = tf_shuffle_xor(words[k], t->lane ^ before, t->scratch);
    both[4 + k] = words[k];
  }
  // Moves the bytes up by `early`, which leaves the vector in the upper words.
  TF_UNROLL for (int k = 7; k >= 2; --k) both[k] = early & 8 ? both[k - 2] : both[k];
  TF_UNROLL for (int k = 7; k >= 3; --k) both[k] = size < 8 && early & 4 ? both[k - 1] : both[k];
  TF_UNROLL for (int k = 7; k >= 4; --k) {
    if (size < 4) both[k] = tf_funnel_left(both[k - 1], both[k], 8 * early);
  }
  TF_GLOBAL char* aligned = tf_opaque_pointer(to - early);
  if (t->lane > 0 && t->lane < count) store_run(aligned, both + 4, 0, 16, 16);

  // The first lane's vector holds the end of the last pack, and then the start of its own.
  TF_UNROLL for (int k = 4; k < 8; ++k) both[k] = tf_shuffle_xor(both[k], t->lane, t->scratch);
  const int byte = t->lane * size;
  const u32 low = byte & 8 ? both[6] : both[4];
  const u32 high = byte & 8 ? both[7] : both[5];
  const u32 element[2] = {(byte & 4 ? high : low) >> (byte & 3) * 8, high};
  const int offset = byte + 16 * ((byte < early ? count : 0) - t->lane);
  if (byte < 16 && count > 0) store_run(aligned + offset, element, 0, size, size);
}
#endif

// Stores `count` positions from `first`. With TF_REALIGNS, the pack may lie past the row's end.
TF_FN void store(const Thread* t, Access a, const u32* words, Index first, int count) {
  const Cursor cursor = cursor_at(t, a, first);
#if TF_REALIGNS
  if (a.depth > 1 && count == a.depth) {
    const Index before = least(first / TF_DEPTH - t->lane, whole_packs(t));
    const int lanes = (int)least(whole_packs(t) - before, TF_LANES);
    if (a.realigns) store_realigned(t, cursor.start, words, a.size, lanes);
    if (a.realigns || t->lane >= lanes) return;
  }
#endif
  const int run = count < a.depth ? 1 : a.run;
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
