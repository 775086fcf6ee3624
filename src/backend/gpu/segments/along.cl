// Folds segments whose elements are neighbours in memory, whatever their lengths.
//
// A segment is cut into packs from its own start, and each pack has a *slot*, which one thread
// folds. Segment s starts at slot `offsets[s] / TF_DEPTH + s`. That wastes at most one slot for
// each segment, and needs no sum over the lengths. With packs of 4:
//
//   offsets   0  3  3  14 15
//   slot      0  1  2  3  4  5  6
//   pack      a  b  c  c  c  .  d       b is empty, and c has 11 elements
//
// A block takes the pieces that start in its *tile* of slots. The last may reach beyond the tile,
// so a block has TF_SLOTS, which is a tile and a piece. It joins their packs in shared memory.

#define TF_PIECE_SLOTS (TF_PIECE / TF_DEPTH)
#define TF_TILE (TF_SLOTS - TF_PIECE_SLOTS)
#define TF_TURNS (TF_SLOTS / TF_THREADS)

// The segments that have slots in a tile.
typedef struct {
  i64 first;
  int count;
  Index base;  // What to subtract to count slots from the tile's first.
  TF_LOCAL Index* offsets;
} Tile;

TF_FN Index first_slot(Tile tile, int i) {
  return (Index)((u64)tile.offsets[i] / TF_DEPTH) + i - tile.base;
}

TF_FN Segment segment_in(Tile tile, int i) {
  const Index start = tile.offsets[i];
  const Segment segment = {tile.first + i, start, TF_GREATEST(tile.offsets[i + 1] - start, 0)};
  return segment;
}

// The tiles' ranges of segments lead from the first to the last without a gap, even if the offsets
// are invalid. So some block sees each fault.
TF_FN Tile load_tile(const Job* job, i64 number, TF_LOCAL Index* offsets) {
  const i64 here = segments_up_to(job, number);
  const i64 next = segments_up_to(job, number + 1);
  const i64 first = number == 0 ? 0 : TF_GREATEST(here, 1) - 1;
  const i64 count =
      (number + 2 == job->p->targets ? job->p->segments : TF_GREATEST(next, 1)) - first;
  const Tile tile = {first, (int)TF_LEAST(TF_GREATEST(count, 1), TF_TILE + 1),
                     (Index)(number * TF_TILE - first), offsets};
  i64 loaded[TF_TURNS];
  TF_UNROLL for (int turn = 0; turn < TF_TURNS; ++turn) {
    const int i = turn * TF_THREADS + tf_thread();
    loaded[turn] = i <= tile.count ? offset_at(job, first + i) : 0;
  }
  bool is_invalid = count != tile.count;
  TF_UNROLL for (int turn = 0; turn < TF_TURNS; ++turn) {
    is_invalid |= (u64)loaded[turn] > (u64)job->p->length;
    offsets[turn * TF_THREADS + tf_thread()] = clamped(job, loaded[turn]);
  }
  tf_barrier();
  TF_UNROLL for (int turn = 0; turn < TF_TURNS; ++turn) {
    const int i = turn * TF_THREADS + tf_thread();
    if (i < tile.count) is_invalid |= offsets[i + 1] < (Index)loaded[turn];
  }
  note_if_invalid(job, is_invalid);
  return tile;
}

// The last segment that starts at this slot or before it. Every segment has a slot, which leaves
// few to search where they are short.
TF_FN int find_segment(Tile tile, int slot) {
  const int last = tile.count - 1;
  if (slot >= TF_TILE) return last;
  const int spare = TF_TILE - last;
  int found = TF_GREATEST(slot - spare, 0);
  TF_NO_UNROLL for (int left = TF_LEAST(spare, last); left > 0; left >>= 1) {
    const int probe = TF_LEAST(found + ((left + 1) >> 1), last);
    if (first_slot(tile, probe) <= slot) found = probe;
  }
  return found;
}

// Tells `join_packs` of a slot whose piece has several: its segment in the tile, its own number in
// the piece, and the piece's number of packs. Other slots have 0.
TF_FN u32 make_note(int i, int number, int packs) { return i << 20 | number << 10 | packs; }

TF_FN u32 fold_slot(const Job* job, Tile tile, int slot, TF_LOCAL SharedStates* states) {
  const int i = find_segment(tile, slot);
  const Segment segment = segment_in(tile, i);
  const Index pack = slot - first_slot(tile, i);
  const Index packs = TF_GREATEST((Index)((u64)(segment.length + TF_DEPTH - 1) / TF_DEPTH), 1);
  const int number = (int)(pack & (TF_PIECE_SLOTS - 1));
  const bool is_own = pack >= 0 && pack < packs && (u32)(slot - number) < TF_TILE;
  if (tf_in_all_lanes(!is_own)) return 0;

  const Index position = is_own ? pack * TF_DEPTH : 0;
  const int count = is_own ? (int)TF_LEAST(segment.length - position, TF_DEPTH) : 0;
  State state;
  if (tf_in_all_lanes(count == TF_DEPTH || !is_own)) {
    state = fold_pack(job, segment, position, count, TF_DEPTH, true);
  } else if (tf_in_all_lanes(count <= TF_DEPTH / 4)) {
    state = fold_pack(job, segment, position, count, TF_DEPTH / 4, false);
  } else {
    state = fold_pack(job, segment, position, count, TF_DEPTH, false);
  }
  if (!is_own) return 0;

  const int in_piece = (int)TF_LEAST(packs - (pack - number), TF_PIECE_SLOTS);
  if (in_piece == 1) {
    deliver(job, segment, position / TF_PIECE, state);
    return 0;
  }
  put_state(1, states, slot, state);
  return make_note(i, number, in_piece);
}

// One level of the tree: joins four states that are `distance` slots apart into the first. Of the
// slots that the first of them covers, just one is a multiple of `distance`, and it does the work.
TF_FN void join_packs(const Job* job, Tile tile, int slot, u32 note, int distance,
                      TF_LOCAL SharedStates* states) {
  const int packs = note & 1023;
  const int number = note >> 10 & 1023;
  const int past = number & (4 * distance - 1);
  if (packs <= distance || past >= distance) return;
  const int first = slot - past;
  State four[4];
  TF_UNROLL for (int k = 0; k < 4; ++k) {
    four[k] = identity();
    if (k == 0 || number - past + k * distance < packs) {
      four[k] = get_state(1, states, first + k * distance);
    }
  }
  const State state = combine(1, combine(1, four[0], four[1]), combine(1, four[2], four[3]));
  if (packs > 4 * distance) {
    put_state(1, states, first, state);
    return;
  }
  const int i = note >> 20;
  deliver(job, segment_in(tile, i), (first - first_slot(tile, i)) / TF_PIECE_SLOTS, state);
}

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_segments(TF_POINTER_PARAMETERS, const TF_GRID_CONSTANT Parameters p) {
  TF_SHARED Index offsets[TF_SLOTS];
  TF_SHARED u32 notes[TF_SLOTS];
  TF_SHARED SharedStates states;
  start_kernel();
  Job job = {&p, TF_POINTERS, 0};
  u32 number = tf_block();
  if (p.groups > 1) {
    move_to_group(&job, number % (u32)p.groups);
    number /= (u32)p.groups;
  }
  const Tile tile = load_tile(&job, number, offsets);
  TF_NO_UNROLL for (int turn = 0; turn < TF_TURNS; ++turn) {
    const int slot = turn * TF_THREADS + tf_thread();
    notes[slot] = fold_slot(&job, tile, slot, &states);
  }
  TF_NO_UNROLL for (int distance = 1; distance < TF_PIECE_SLOTS; distance *= 4) {
    tf_barrier();
    TF_NO_UNROLL for (int slot = tf_thread() * distance; slot < TF_SLOTS;
                      slot += TF_THREADS * distance) {
      join_packs(&job, tile, slot, notes[slot], distance, &states);
    }
  }
}
