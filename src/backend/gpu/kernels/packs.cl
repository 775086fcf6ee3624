// Loads and stores one operand's share of a pack: TF_WIDTH rows by TF_DEPTH positions.
//
// A pack is held as raw words, so that loads in flight take few registers. Its elements form runs
// that are consecutive in memory, and each run starts a new word.

// access.hpp explains the fields. All are constants, except strides that are neither 0 nor dense.
typedef struct {
  int operand;
  int size;
  int depth;
  int run;
  int alignment;
  bool swapped;
  bool staged;
  i64 row_step;
  i64 position_step;
} Access;

TF_FN int element_number(int depth, int row, int position) {
  return TF_ROW_MAJOR ? row * depth + position : position * TF_WIDTH + row;
}
TF_FN int row_of(Access a, int element) {
  return TF_ROW_MAJOR ? element / a.depth : element % TF_WIDTH;
}
TF_FN int position_of(Access a, int element) {
  return TF_ROW_MAJOR ? element % a.depth : element / TF_WIDTH;
}

TF_FN int offset_in_words(Access a, int element) {
  return element / a.run * 4 * TF_WORDS(a.run * a.size) + element % a.run * a.size;
}

// Where a pack lies. If it straddles the end of the last reduced axis, the positions from `left`
// on count from `wrapped` instead.
typedef struct {
  TF_GLOBAL char* start;
  TF_GLOBAL char* wrapped;
  Index left;
} Place;

TF_FN Place place_of(const Thread* t, Access a, Index first) {
  TF_GLOBAL char* row = t->rows[a.operand];
  const Index last = first + a.depth - 1;
  const Divisor axis = t->p->reduced[TF_REDUCED_RANK - 1];
  Index index = first + (Index)t->p->first;
  Place place;
  place.start = row + position_offset(t->p, a.operand, a.position_step, first);
  place.wrapped = row + (position_offset(t->p, a.operand, a.position_step, last) -
                         (a.depth - 1) * a.position_step);
  place.left = (Index)axis.value - take_digit(&index, axis);
  return place;
}

TF_FN TF_GLOBAL char* address(Place place, Access a, int element) {
  const int position = position_of(a, element);
  return (TF_STRADDLES && position >= place.left ? place.wrapped : place.start) +
         row_of(a, element) * a.row_step + position * a.position_step;
}

TF_FN u64 get_element(Access a, const u32* words, int row, int position) {
  const u64 bits =
      get_bits(words, offset_in_words(a, element_number(a.depth, row, position)), a.size);
  return a.swapped ? swap_bytes(bits, a.size) : bits;
}

TF_FN void put_element(Access a, u32* words, int element, u64 bits) {
  put_bits(words, offset_in_words(a, element), a.size, bits);
}

// Loads `count` positions from `first`: all of a pack, or the tail of a row.
TF_FN void load(const Thread* t, Access a, u32* words, Index first, int count, bool wanted) {
  const Place place = place_of(t, a, first);
  if (a.staged) {
    load_shared_run(words, t->stage, t->stage_offset, a.run * a.size, a.alignment);
  } else if (count < a.depth) {
    TF_UNROLL for (int e = 0; e < TF_WIDTH * a.depth; ++e) {
      u32 one[2];
      load_run(one, address(place, a, e), a.size, access_bytes(a.size, a.alignment),
               position_of(a, e) < count);
      put_element(a, words, e, get_bits(one, 0, a.size));
    }
  } else {
    TF_UNROLL for (int r = 0; r < TF_WIDTH * a.depth / a.run; ++r) {
      load_run(words + offset_in_words(a, r * a.run) / 4, address(place, a, r * a.run),
               a.run * a.size, a.alignment, wanted);
    }
  }
}

TF_FN void store(const Thread* t, Access a, const u32* words, Index first, int count) {
  const Place place = place_of(t, a, first);
  const int run = count < a.depth ? 1 : a.run;
  const int widest = access_bytes(run * a.size, 16);
  TF_UNROLL for (int e = 0; e < TF_WIDTH * a.depth; e += run) {
    if (position_of(a, e) >= count) continue;
    TF_GLOBAL char* to = address(place, a, e);
    // Narrow stores are slow, and often only a row's last group needs them.
    if (TF_WIDTH > 1 && a.alignment < widest && (size_t)to % widest == 0) {
      store_run(to, words, offset_in_words(a, e), run * a.size, widest);
    } else {
      store_run(to, words, offset_in_words(a, e), run * a.size, a.alignment);
    }
  }
}

TF_FN void hide_words(Access a, u32* words) {
  TF_UNROLL for (int k = 0; k < offset_in_words(a, TF_WIDTH * a.depth) / 4; ++k) words[k] =
      tf_opaque(words[k]);
}

#if TF_STAGE_VECTORS > 0
// Where the packs of a block's teams lie back to back, the block copies them to shared memory as
// aligned 16-byte vectors, whatever their own length and alignment.
TF_FN void stage_input(Thread* t, Access a, TF_GLOBAL char* const* operands,
                       TF_LOCAL uint4* stage) {
  const TF_GLOBAL char* input = operands[a.operand];
  const TF_GLOBAL char* begin = input + group_offset(t->p, a.operand, t->first_group);
  const TF_GLOBAL char* last = input + group_offset(t->p, a.operand, t->first_group + TF_TEAMS - 1);
  begin -= (size_t)begin & 15;
  const int bytes = (int)(last - begin) + a.run * a.size;
  TF_UNROLL for (int k = 0; k < (TF_STAGE_VECTORS + TF_THREADS - 1) / TF_THREADS; ++k) {
    const int vector = k * TF_THREADS + tf_thread();
    if (vector * 16 < bytes)
      tf_copy_to_shared(stage + vector, (const TF_GLOBAL uint4*)begin + vector);
  }
  tf_finish_copies();
  tf_barrier();
  t->stage = (TF_LOCAL u32*)stage;
  t->stage_offset = (int)(t->rows[a.operand] - begin);
}
#endif
