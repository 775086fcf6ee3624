// Loads one operand's share of a pack.

TF_FN TF_GLOBAL char* address(Cursor cursor, Access a, int element) {
  return position_at(cursor, a, position_of(a, element)) + row_of(a, element) * a.row_step;
}

TF_FN void load_runs(const Thread* t, Cursor cursor, Access a, u32* words, int count, bool wanted) {
  // All the packs of a dense row lie alike against the words of memory.
  const bool lie_alike = TF_WIDTH == 1 && TF_REDUCED_RANK == 1 && a.run == a.depth && a.run > 1 &&
                         a.run * a.size % 4 == 0;
  TF_UNROLL for (int e = 0; e < TF_WIDTH * a.depth; e += a.run) {
    const TF_GLOBAL char* from = address(cursor, a, e);
    load_part(words + offset_in_words(a, e) / 4, from, a.run * a.size, a.alignment,
              wanted && position_of(a, e) < count,
              (TF_PARTIAL && a.run > 1 ? count : a.run) * a.size,
              lie_alike ? t->rows[a.operand] : from);
  }
}

// Loads `count` positions from `first`: all of a pack, or the end of a row.
TF_FN void load(const Thread* t, Access a, u32* words, Index first, int count, bool wanted) {
#if TF_STAGING_VECTORS > 0
  if (a.staged) {
    load_staged(t, a, words, first);
    return;
  }
#endif
  Cursor cursor = cursor_at(t, a, first);
  const bool runs_span_positions = position_of(a, a.run - 1) > 0;
  if (!TF_PARTIAL && count < a.depth && runs_span_positions) {
    TF_UNROLL for (int e = 0; e < TF_WIDTH * a.depth; ++e) {
      u32 one[2];
      load_run(one, address(cursor, a, e), a.size, access_bytes(a.size, a.alignment),
               position_of(a, e) < count);
      put_element(a, words, e, get_bits(one, 0, a.size));
    }
  } else if (TF_STRADDLES && TF_COLUMNS && count == a.depth && cursor.left >= a.depth) {
    cursor.left = a.depth;  // Now a constant. Neighbouring columns all take the same branch.
    load_runs(t, cursor, a, words, count, wanted);
  } else {
    load_runs(t, cursor, a, words, count, wanted);
  }
}

// Makes the compiler forget what it has derived from a pack's words.
TF_FN void hide_words(Access a, u32* words) {
  TF_UNROLL for (int k = 0; k < offset_in_words(a, TF_WIDTH * a.depth) / 4; ++k) words[k] =
      tf_opaque(words[k]);
}
