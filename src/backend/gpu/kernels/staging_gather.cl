// Stages a transposed layout: the block reads it in the order of memory, and writes it to shared
// memory in the order of the tree. schedule/slabs.hpp defines slabs, and schedule/gathered.cpp the
// two mappings. A *column* is a position counted from the start of its slab.
//
// Neighbouring threads read the same columns of neighbouring slabs. Conditions would keep loads
// from overlapping, so a load that is not needed repeats one that is.

// Shuffles the vectors of each 128 bytes, so that evenly spaced slabs use different banks.
TF_FN int swizzled(int offset) {
  return TF_STAGING_SWIZZLES ? offset ^ (offset >> 3 & 0x70) : offset;
}

TF_FN void load_elements(Cursor cursor, Access a, u32 (*words)[2]) {
  TF_UNROLL for (int u = 0; u < TF_STAGING_LOADS; ++u) {
    load_run(words[u], position_at(cursor, a, u), a.size, a.size, true);
  }
}

// Loads TF_STAGING_LOADS positions from `first`.
TF_FN void load_positions(const Thread* t, Access a, u32 (*words)[2], Index first) {
  Cursor cursor = cursor_at(t, a, first);
  if (tf_in_all_lanes(cursor.left >= TF_STAGING_LOADS)) {
    cursor.left = TF_STAGING_LOADS;  // Now a constant.
    load_elements(cursor, a, words);
  } else {
    load_elements(cursor, a, words);
  }
}

TF_FN void store_run_shared(const Thread* t, Access a, int offset, u32 (*words)[2]) {
  TF_UNROLL for (int u = 0; u < TF_STAGING_LOADS; ++u) {
    store_shared((TF_LOCAL char*)t->staging + swizzled(offset + u * a.size), words[u], a.size);
  }
}

#if TF_SKEWED
// The block copies one piece from each of its slabs. Those start at different columns, and may run
// on into the next slab:
//
//   slab 0  |====piece====|. . . . . .
//   slab 1   . . .|====piece====|. . .
//   slab 2   . . . . . .|====piece====|
//
// To read densely all the same, every slab is cut into runs at the same columns, of which
// TF_STAGING_RUNS cover a piece wherever it starts. A piece's readers begin with the run that lines
// up with their neighbours', and wrap around. What they copy beyond the piece lands in margins.
TF_FN void gather(const Thread* t, Access a) {
  const int readers = TF_THREADS / TF_GROUPS_PER_BLOCK;
  const int own = (u32)tf_thread() % TF_GROUPS_PER_BLOCK;
  const Index length = (Index)t->p->length;
  const Index slab = (Index)t->p->slab.value;
  const Index start = least((t->first_slab + own) * slab, length - slab);
  const Index piece =
      least(skewed_piece(t, start), (length - 1) / TF_ONE_STEP_PIECE) * TF_ONE_STEP_PIECE;
  const Index first_run = (piece - start) / TF_STAGING_LOADS;
  const u32 lead =
      TF_STAGING_RUNS - (u32)(first_run % TF_STAGING_RUNS) + (u32)tf_thread() / TF_GROUPS_PER_BLOCK;

  TF_NO_UNROLL for (u32 done = 0; done < TF_STAGING_RUNS; done += readers) {
    const Index run = first_run + (Index)((lead + done) % TF_STAGING_RUNS);
    const Index first = least(start + run * TF_STAGING_LOADS, length - TF_STAGING_LOADS);
    u32 words[TF_STAGING_LOADS][2];
    load_positions(t, a, words, first);
    tf_end_loads();
    store_run_shared(
        t, a, TF_STAGING_MARGIN + own * TF_STAGING_PITCH + (int)(first - piece) * a.size, words);
  }
}
#else
// Loads TF_STAGING_LOADS columns of the slab that starts at position `start`.
TF_FN void load_columns(const Thread* t, Access a, u32 (*words)[2], Index start, int column) {
  if (!TF_SLAB_IS_LINE) {
    load_positions(t, a, words, start + column);
    return;
  }
  TF_GLOBAL char* line = within_axes(t, a, t->rows[a.operand], start, 0, TF_REDUCED_RANK);
  TF_GLOBAL char* here = tf_opaque_pointer(along_line(a, line, column));
  TF_UNROLL for (int u = 0; u < TF_STAGING_LOADS; ++u) {
    load_run(words[u], along_line(a, here, u), a.size, a.size, true);
  }
}

// The block's one piece holds whole slabs, and part of one more at each end. Those two are copied
// whole as well, and their excess lands in margins. A thread copies TF_STAGING_LOADS columns of a
// slab at a time.
TF_FN void gather(const Thread* t, Access a) {
  const int slab = (int)t->p->slab.value;
  const Index last_start = (Index)t->p->length - slab;
  const u32 parts = TF_STAGING_SLABS * ((u32)(slab + TF_STAGING_LOADS - 1) / TF_STAGING_LOADS);
  Index first_slab = t->piece * TF_ONE_STEP_PIECE;
  const int early = (int)take_digit(&first_slab, t->p->slab);

  TF_NO_UNROLL for (u32 next = tf_thread(); next / 32 * 32 < parts; next += TF_THREADS) {
    const u32 part = min(next, parts - 1);  // Whole planes go round.
    const int own = part % TF_STAGING_SLABS;
    const int column =
        min((int)(part / TF_STAGING_SLABS) * TF_STAGING_LOADS, slab - TF_STAGING_LOADS);
    u32 words[TF_STAGING_LOADS][2];
    load_columns(t, a, words, least((first_slab + own) * slab, last_start), column);
    tf_end_loads();
    if (next < parts)
      store_run_shared(t, a, TF_STAGING_MARGIN + (own * slab + column - early) * a.size, words);
  }
}
#endif

TF_FN void fill_staging(Thread* t, Access a, TF_GLOBAL char* const* operands) {
  gather(t, a);
  tf_barrier();
  t->staging_offset = TF_STAGING_MARGIN + t->group_in_block * TF_STAGING_PITCH;
}

TF_FN void load_staged(const Thread* t, Access a, u32* words, Index first) {
  const int offset = t->staging_offset + (u32)first % TF_ONE_STEP_PIECE * a.size;
  const int part = min(a.run * a.size, 16);
  TF_UNROLL for (int k = 0; k < a.run * a.size / part; ++k) {
    load_shared_run(words + 4 * k, t->staging, swizzled(offset + 16 * k), part, part);
  }
}
