// Stores unaligned results as aligned vectors, since memory takes narrow stores several times as
// slowly. What a plane computes is one *span* of memory: a few whole rows that lie back to back, or
// TF_SPAN_LOADS loads of one row. Its threads put their packs in an *outbox* in shared memory, at
// the alignment that they will have, and then copy that out. The two ends go by the element.
//
//   packs       [ lane 0 ][ lane 1 ][ lane 2 ]
//   vectors  |   ends  |  vector |  vector |  ends   |

#define TF_SPAN_POSITIONS (TF_SPAN_LOADS * TF_LANES * TF_DEPTH)

TF_FN TF_LOCAL char* outbox_of(const Thread* t, Access a) {
  return (TF_LOCAL char*)(t->outboxes + a.outbox * TF_OUTBOX_VECTORS);
}

// The elements of the span that come before the thread's row.
TF_FN int span_offset(const Thread* t) { return t->row_in_plane * (int)row_positions(t->p); }

// How far the span starts past an aligned address. That is the same for all spans of a long row.
TF_FN int span_skew(const Thread* t, Access a) {
  return (int)((size_t)t->rows[a.operand] - span_offset(t) * a.size) & 15;
}

// Puts `count` positions from `first` in the outbox.
TF_FN void put_in_outbox(const Thread* t, Access a, const u32* words, Index first, int count) {
  const int place = TF_FITTED ? span_offset(t) + (int)first : (int)first & (TF_SPAN_POSITIONS - 1);
  const int skew = span_skew(t, a);
  TF_LOCAL char* to = outbox_of(t, a) + skew + place * a.size;
  const int bytes = TF_DEPTH * a.size;
  if (count < TF_DEPTH || a.alignment == 1) {
    TF_UNROLL for (int v = 0; v < TF_DEPTH; ++v) {
      const u64 bits = get_bits(words, v * a.size, a.size);
      const u32 element[2] = {(u32)bits, (u32)(bits >> 32)};
      if (v < count) store_shared(to + v * a.size, element, a.size);
    }
    return;
  }
  // Aligned words, with a half word at each end if need be.
  const int shift = a.alignment > 2 ? 0 : (skew + span_offset(t) * a.size) & 2;
  TF_LOCAL u32* aligned = (TF_LOCAL u32*)(to + shift);
  TF_UNROLL for (int k = 0; k < bytes / 4 - 1; ++k) {
    aligned[k] = a.alignment > 2 ? words[k] : tf_funnel_right(words[k], words[k + 1], 8 * shift);
  }
  if (shift == 0) {
    aligned[bytes / 4 - 1] = words[bytes / 4 - 1];
  } else {
    ((TF_LOCAL u16*)to)[0] = (u16)words[0];
    ((TF_LOCAL u16*)to)[bytes / 2 - 1] = (u16)(words[bytes / 4 - 1] >> 16);
  }
}

// Copies out the span that starts at the position `first`. The whole plane takes part.
TF_FN void empty_outbox(const Thread* t, Access a, Index first) {
  const Index packed = whole_packs(t) * TF_DEPTH;  // A tail is stored directly.
  const int count = TF_FITTED ? t->plane_rows * (int)row_positions(t->p)
                              : (int)least(packed - least(first, packed), TF_SPAN_POSITIONS);
  const int begin = span_skew(t, a);
  const int end = begin + count * a.size;
  const int lane = (u32)tf_thread() % TF_PLANE;
  const TF_LOCAL char* from = outbox_of(t, a);
  TF_GLOBAL char* to = t->rows[a.operand] + ((i64)first - span_offset(t)) * a.size - begin;

  TF_GLOBAL uint4* vectors = (TF_GLOBAL uint4*)tf_opaque_pointer(to + 16 * lane);
  const int room = (end & ~15) - 16 * lane;
  TF_UNROLL for (int k = 0; k < (TF_SPAN_LOADS * TF_DEPTH * a.size + 15) / 16; ++k) {
    if ((k > 0 || 16 * lane >= begin) && 16 * k * TF_PLANE < room)
      vectors[k * TF_PLANE] = ((const TF_LOCAL uint4*)from + lane)[k * TF_PLANE];
  }
  TF_UNROLL for (int k = 0; k < (32 / a.size + TF_PLANE - 1) / TF_PLANE; ++k) {
    const int own = (k * TF_PLANE + lane) * a.size;  // In the first vector, or else the last.
    const int byte = own < 16 ? own : (end & ~15) + own - 16;
    if (own < 32 && (own >= 16 || begin > 0) && byte >= begin && byte < end) {
      u32 element[2];
      load_shared_run(element, (const TF_LOCAL uint4*)from, byte, a.size, a.size);
      store_run(to + byte, element, 0, a.size, a.size);
    }
  }
}
