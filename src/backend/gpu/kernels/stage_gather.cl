// The block reads a transposed layout in the order of memory, and puts each team's piece in shared
// memory in the order of the tree. A *stretch* is the positions from one index of the densest axis
// to the next, and neighbouring threads read the same place in neighbouring stretches. Conditions
// would keep loads from overlapping, so a load that is not needed repeats one that is.

// Shuffles the vectors of each 128 bytes, so that evenly spaced stretches use different banks.
TF_FN int swizzled(int offset) {
  return TF_STAGE_SWIZZLES ? offset ^ (offset >> 3 & 0x70) : offset;
}

// The first element of the stretch that starts at `start`, or else of the row's last stretch.
TF_FN TF_GLOBAL char* stretch_at(const Thread* t, Access a, Index start) {
  const Index last = (Index)(t->p->length - t->p->stretch.value);
  return within_axes(t, a, t->rows[a.operand], least(start, last), 0, TF_REDUCED_RANK);
}

TF_FN void load_element(const Thread* t, Access a, u32* words, TF_GLOBAL char* stretch,
                        Index place) {
  const int first_axis = TF_REDUCED_RANK - TF_STRETCH_RANK;
  load_run(words, within_axes(t, a, stretch, place, first_axis, TF_REDUCED_RANK), a.size, a.size,
           true);
}

#if TF_SKEWED
// Each stretch has a piece of its own, which may run on into the next stretch. Its readers start
// where they line up with their neighbours, and go round it.
TF_FN void gather(const Thread* t, Access a) {
  const int readers = TF_THREADS / TF_TEAMS;
  const int reader = (u32)tf_thread() / TF_TEAMS;
  const int own = (u32)tf_thread() % TF_TEAMS;
  const Index stretch = (Index)t->p->stretch.value;
  const Index start = (t->first_stretch + own) * stretch;
  const Index first = least(skewed_piece(t, start) * TF_ONE_STEP_PIECE - start, stretch);
  TF_GLOBAL char* here = stretch_at(t, a, start);
  TF_GLOBAL char* next = stretch_at(t, a, start + stretch);
  TF_LOCAL char* piece = (TF_LOCAL char*)t->stage + own * TF_STAGE_PITCH;

  TF_NO_UNROLL for (int done = 0; done < TF_ONE_STEP_PIECE; done += TF_STAGE_LOADS * readers) {
    u32 words[TF_STAGE_LOADS][2];
    int slots[TF_STAGE_LOADS];
    TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
      slots[u] = ((u32)start + done + reader + u * readers) % TF_ONE_STEP_PIECE;
      const Index place = first + slots[u];
      const bool runs_on = place >= stretch;
      load_element(t, a, words[u], runs_on ? next : here, runs_on ? place - stretch : place);
    }
    tf_end_loads();
    TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
      store_shared(piece + slots[u] * a.size, words[u], a.size);
    }
  }
}
#else
// The block's one piece holds whole stretches, and part of one more at each end, for whose other
// parts the stage has margins. A thread copies TF_STAGE_LOADS places of a stretch at a time.
TF_FN void gather(const Thread* t, Access a) {
  const int stretch = (int)t->p->stretch.value;
  const u32 parts = TF_STAGE_STRETCHES * ((u32)(stretch + TF_STAGE_LOADS - 1) / TF_STAGE_LOADS);
  Index first_stretch = t->piece * TF_ONE_STEP_PIECE;
  const int early = (int)take_digit(&first_stretch, t->p->stretch);

  TF_NO_UNROLL for (u32 next = tf_thread(); next / 32 * 32 < parts; next += TF_THREADS) {
    const u32 part = min(next, parts - 1);  // Whole planes go round.
    const int own = part % TF_STAGE_STRETCHES;
    const int place =
        min((int)(part / TF_STAGE_STRETCHES) * TF_STAGE_LOADS, stretch - TF_STAGE_LOADS);
    TF_GLOBAL char* here = stretch_at(t, a, (first_stretch + own) * stretch);
    if (TF_STRETCH_RANK == 1) here = tf_opaque_pointer(along_line(a, here, place));
    u32 words[TF_STAGE_LOADS][2];
    TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
      load_element(t, a, words[u], here, (TF_STRETCH_RANK == 1 ? 0 : place) + u);
    }
    tf_end_loads();
    const int offset = TF_STAGE_MARGIN + (own * stretch + place - early) * a.size;
    TF_UNROLL for (int u = 0; u < TF_STAGE_LOADS; ++u) {
      if (next < parts)
        store_shared((TF_LOCAL char*)t->stage + swizzled(offset + u * a.size), words[u], a.size);
    }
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
  load_shared_run(words, t->stage, swizzled(offset), a.run * a.size, a.alignment);
}
