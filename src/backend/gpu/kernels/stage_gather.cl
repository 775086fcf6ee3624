// The block reads a transposed layout in the order of memory, and puts each team's piece in shared
// memory in the order of the tree. A *stretch* is the positions from one index of the densest axis
// to the next, and neighbouring threads read the same place in neighbouring stretches. Conditions
// would keep loads from overlapping, so a load that is not needed repeats one that is.

// Shuffles the vectors of each 128 bytes, so that evenly spaced stretches use different banks.
TF_FN int swizzled(int offset) {
  return TF_STAGE_SWIZZLES ? offset ^ (offset >> 3 & 0x70) : offset;
}

TF_FN void load_elements(Place place, Access a, u32 (*words)[2]) {
  TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
    load_run(words[u], position_at(place, a, u), a.size, a.size, true);
  }
}

// Loads TF_STAGE_LOADS positions from `first`.
TF_FN void load_positions(const Thread* t, Access a, u32 (*words)[2], Index first) {
  Place place = place_of(t, a, first);
  if (tf_in_all_lanes(place.left >= TF_STAGE_LOADS)) {
    place.left = TF_STAGE_LOADS;  // Now a constant.
    load_elements(place, a, words);
  } else {
    load_elements(place, a, words);
  }
}

TF_FN void store_run_shared(const Thread* t, Access a, int offset, u32 (*words)[2]) {
  TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
    store_shared((TF_LOCAL char*)t->stage + swizzled(offset + u * a.size), words[u], a.size);
  }
}

#if TF_SKEWED
// Each stretch has a piece of its own, which may run on into the next stretch. Stretches are all
// cut into runs at the same places, and TF_STAGE_RUNS of those cover a piece and its margins. Its
// readers start where they line up with their neighbours, and go round it.
TF_FN void gather(const Thread* t, Access a) {
  const int readers = TF_THREADS / TF_TEAMS;
  const int own = (u32)tf_thread() % TF_TEAMS;
  const Index length = (Index)t->p->length;
  const Index stretch = (Index)t->p->stretch.value;
  const Index start = least((t->first_stretch + own) * stretch, length - stretch);
  const Index piece =
      least(skewed_piece(t, start), (length - 1) / TF_ONE_STEP_PIECE) * TF_ONE_STEP_PIECE;
  const Index first_run = (piece - start) / TF_STAGE_LOADS;
  const u32 lead = TF_STAGE_RUNS - (u32)(first_run % TF_STAGE_RUNS) + (u32)tf_thread() / TF_TEAMS;

  TF_NO_UNROLL for (u32 done = 0; done < TF_STAGE_RUNS; done += readers) {
    const Index run = first_run + (Index)((lead + done) % TF_STAGE_RUNS);
    const Index first = least(start + run * TF_STAGE_LOADS, length - TF_STAGE_LOADS);
    u32 words[TF_STAGE_LOADS][2];
    load_positions(t, a, words, first);
    tf_end_loads();
    store_run_shared(t, a, TF_STAGE_MARGIN + own * TF_STAGE_PITCH + (int)(first - piece) * a.size,
                     words);
  }
}
#else
// Loads TF_STAGE_LOADS places of the stretch that starts at `start`.
TF_FN void load_places(const Thread* t, Access a, u32 (*words)[2], Index start, int place) {
  if (!TF_STRETCH_IS_LINE) {
    load_positions(t, a, words, start + place);
    return;
  }
  TF_GLOBAL char* line = within_axes(t, a, t->rows[a.operand], start, 0, TF_REDUCED_RANK);
  TF_GLOBAL char* here = tf_opaque_pointer(along_line(a, line, place));
  TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
    load_run(words[u], along_line(a, here, u), a.size, a.size, true);
  }
}

// The block's one piece holds whole stretches, and part of one more at each end, for whose other
// parts the stage has margins. A thread copies TF_STAGE_LOADS places of a stretch at a time.
TF_FN void gather(const Thread* t, Access a) {
  const int stretch = (int)t->p->stretch.value;
  const Index last_start = (Index)t->p->length - stretch;
  const u32 parts = TF_STAGE_STRETCHES * ((u32)(stretch + TF_STAGE_LOADS - 1) / TF_STAGE_LOADS);
  Index first_stretch = t->piece * TF_ONE_STEP_PIECE;
  const int early = (int)take_digit(&first_stretch, t->p->stretch);

  TF_NO_UNROLL for (u32 next = tf_thread(); next / 32 * 32 < parts; next += TF_THREADS) {
    const u32 part = min(next, parts - 1);  // Whole planes go round.
    const int own = part % TF_STAGE_STRETCHES;
    const int place =
        min((int)(part / TF_STAGE_STRETCHES) * TF_STAGE_LOADS, stretch - TF_STAGE_LOADS);
    u32 words[TF_STAGE_LOADS][2];
    load_places(t, a, words, least((first_stretch + own) * stretch, last_start), place);
    tf_end_loads();
    if (next < parts)
      store_run_shared(t, a, TF_STAGE_MARGIN + (own * stretch + place - early) * a.size, words);
  }
}
#endif

TF_FN void open_stage(Thread* t, Access a, TF_GLOBAL char* const* operands) {
  gather(t, a);
  tf_barrier();
  t->stage_offset = TF_STAGE_MARGIN + t->team * TF_STAGE_PITCH;
}

TF_FN void load_staged(const Thread* t, Access a, u32* words, Index first) {
  const int offset = t->stage_offset + (u32)first % TF_ONE_STEP_PIECE * a.size;
  const int part = min(a.run * a.size, 16);
  TF_UNROLL for (int k = 0; k < a.run * a.size / part; ++k) {
    load_shared_run(words + 4 * k, t->stage, swizzled(offset + 16 * k), part, part);
  }
}
