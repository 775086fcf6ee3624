// Folds segments whose elements are neighbours in memory, whatever their lengths.
//
// A segment is cut into packs from its own start. To share them out, each pack has a *place*, and
// segment s starts at place `offsets[s] / TF_DEPTH + s`. That wastes at most one place for each
// segment, and needs no sum over the lengths. With packs of 4:
//
//   offsets   0  3  3  14 15
//   place     0  1  2  3  4  5  6
//   pack      a  b  c  c  c  .  d       b is empty, and c has 11 elements
//
// A block takes the pieces that start in its *tile* of places, in three steps:
//
//   1. Each thread takes a segment. It folds one of a single pack at once, and lists a longer one.
//   2. Each thread folds a pack of a listed segment, into a *slot* in shared memory.
//   3. The slots of each piece are joined.
//
// The last piece may reach beyond the tile, so there are slots for a tile and a piece.

#define TF_PIECE_PACKS (TF_PIECE / TF_DEPTH)
#define TF_TILE (TF_SLOTS - TF_PIECE_PACKS)
#define TF_MOST_LISTED (TF_TILE / 2 + 2)

// The segments whose packs get slots. Their order varies from run to run, and changes no result.
typedef struct {
  u32 totals;  // The slots that are taken, times 4096, plus the number of segments.
  int first_slots[TF_MOST_LISTED];
  Index first_packs[TF_MOST_LISTED];
  Index numbers[TF_MOST_LISTED];
  Index starts[TF_MOST_LISTED];
  Index lengths[TF_MOST_LISTED];
} List;

TF_FN Index whole_packs(Index positions) { return (Index)((u64)positions / TF_DEPTH); }
TF_FN Index round_to_piece(Index packs) { return (packs + TF_PIECE_PACKS - 1) & -TF_PIECE_PACKS; }

// Lists those of a segment's pieces that start in the tile, whose first place is `tile`.
TF_FN void add_to_list(TF_LOCAL List* list, Segment segment, Index tile) {
  const Index before = tile - whole_packs(segment.start) - segment.number;
  const Index first = round_to_piece(TF_GREATEST(before, 0));
  const Index end =
      TF_LEAST(round_to_piece(before + TF_TILE), whole_packs(segment.length + TF_DEPTH - 1));
  if (end <= first) return;
  const u32 totals = tf_shared_add(&list->totals, (u32)(end - first) << 12 | 1);
  const int i = totals & 4095;
  if (i >= TF_MOST_LISTED) return;
  list->first_slots[i] = totals >> 12;
  list->first_packs[i] = first;
  list->numbers[i] = segment.number;
  list->starts[i] = segment.start;
  list->lengths[i] = segment.length;
}

TF_FN Segment listed_segment(const TF_LOCAL List* list, int i) {
  const Segment segment = {list->numbers[i], list->starts[i], list->lengths[i]};
  return segment;
}

// Folds a segment of one pack, with as few loads as the plane's longest needs.
TF_FN void fold_if_short(const Job* job, Segment segment, bool is_short) {
  if (tf_in_all_lanes(!is_short)) return;
  const int count = is_short ? (int)segment.length : 0;
  State state;
  if (tf_in_all_lanes(count <= TF_DEPTH / 4)) {
    state = fold_pack(job, segment, 0, count, TF_DEPTH / 4, false);
  } else if (tf_in_all_lanes(count <= TF_DEPTH / 2)) {
    state = fold_pack(job, segment, 0, count, TF_DEPTH / 2, false);
  } else {
    state = fold_pack(job, segment, 0, count, TF_DEPTH, false);
  }
  if (is_short) store_results(job, &state, segment.number, segment.length);
}

// Threads that fold short segments have few loads in flight. But the tile's ends already tell which
// packs of the axis they will read.
TF_FN void prefetch_tile(const Job* job, i64 first_pack, Index packs) {
  const Operand o = operand_0();
  if (TF_HAS_TABLE || !o.is_dense) return;
  for (int at = tf_thread() * 128; at <= packs * TF_DEPTH * o.size; at += TF_THREADS * 128) {
    const u64 byte = first_pack * TF_DEPTH * o.size + at;
    if (byte < (u64)job->p->length * o.size) tf_prefetch(job->operands[0] + byte);
  }
}

// Step 1. It takes the segments that start in the tile, and the one before them. The tiles' ranges
// lead from the first segment to the last without a gap even if the offsets are invalid, so some
// block sees each fault.
TF_FN void take_segments(const Job* job, u32 tile, TF_LOCAL List* list) {
  const Index own = tile == 0 ? 0 : (Index)search_result(job, tile);
  const Index next =
      (Index)(tile + 2 == job->p->targets ? job->p->segments : search_result(job, tile + 1));
  const Index first = TF_GREATEST(own - 1, 0);
  const Index end = TF_LEAST(next, own + TF_TILE);
  bool is_invalid = end < next;
  if (end - own > TF_TILE / 2) prefetch_tile(job, (i64)tile * TF_TILE - own, TF_TILE - (end - own));

  // The next turn's offsets are on their way while this turn waits for its elements.
  Bounds ahead = bounds_of(job, first + tf_thread(), first + tf_thread() < end);
  TF_NO_UNROLL for (Index turn = first; turn < end; turn += TF_THREADS) {
    const Index number = turn + tf_thread();
    const Bounds bounds = ahead;
    ahead = bounds_of(job, number + TF_THREADS, number + TF_THREADS < end);
    is_invalid |= are_invalid(job, bounds);
    const Segment segment = segment_within(job, TF_LEAST(number, end - 1), bounds);
    if (segment.length > TF_DEPTH) add_to_list(list, segment, (Index)tile * TF_TILE);
    fold_if_short(job, segment, segment.length <= TF_DEPTH && number >= own && number < end);
  }
  note_if_invalid(job, is_invalid);
}

// Step 2. Gives what step 3 needs to know of the slot: its segment's place in the list, its pack's
// number in the piece, and the piece's number of packs.
TF_FN u32 fold_slot(const Job* job, const TF_LOCAL List* list, int listed, int slot, bool is_used,
                    TF_LOCAL SharedStates* states) {
  int i = 0;
  TF_NO_UNROLL for (int left = listed; left > 1; left -= left >> 1) {
    if (list->first_slots[i + (left >> 1)] <= slot) i += left >> 1;
  }
  const Segment segment = listed_segment(list, i);
  const Index pack = is_used ? list->first_packs[i] + slot - list->first_slots[i] : 0;
  const Index position = pack * TF_DEPTH;
  const int count = is_used ? (int)TF_LEAST(segment.length - position, TF_DEPTH) : 0;
  const State state = tf_in_all_lanes(count == TF_DEPTH || !is_used)
                          ? fold_pack(job, segment, position, count, TF_DEPTH, true)
                          : fold_pack(job, segment, position, count, TF_DEPTH, false);
  put_state(1, states, slot, state);
  const int number = (int)(pack & (TF_PIECE_PACKS - 1));
  const Index packs = whole_packs(segment.length + TF_DEPTH - 1) - (pack - number);
  return i << 20 | number << 10 | (int)TF_LEAST(packs, TF_PIECE_PACKS);
}

// One level of step 3: joins four states that are `distance` slots apart into the first. Of the
// slots that the first of them covers, just one is a multiple of `distance`, and it does the work.
TF_FN void join_packs(const Job* job, const TF_LOCAL List* list, int slot, u32 note, int distance,
                      TF_LOCAL SharedStates* states) {
  const int packs = note & 1023;
  const int number = note >> 10 & 1023;
  const int past = number & (4 * distance - 1);
  const bool is_finished = distance > 1 && packs <= distance;
  if (is_finished || past >= distance) return;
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
  const Index pack = list->first_packs[i] + first - list->first_slots[i];
  deliver(job, listed_segment(list, i), pack / TF_PIECE_PACKS, state);
}

TF_KERNEL_SHARING(TF_THREADS, TF_RESIDENT_BLOCKS)
treefold_segments(TF_POINTER_PARAMETERS, const TF_GRID_CONSTANT Parameters p) {
  TF_SHARED List list;
  TF_SHARED u32 notes[TF_SLOTS];
  TF_SHARED SharedStates states;
  if (tf_thread() == 0) list.totals = 0;
  tf_barrier();
  start_kernel();
  Job job = {&p, TF_POINTERS, 0};
  u32 tile = tf_block();
  if (p.groups > 1) {
    move_to_group(&job, tile % (u32)p.groups);
    tile /= (u32)p.groups;
  }
  take_segments(&job, tile, &list);
  tf_barrier();

  // Only invalid offsets can ask for more than there is room for.
  const int listed = list.totals & 4095;
  const int slots =
      listed <= TF_MOST_LISTED && list.totals >> 12 <= TF_SLOTS ? list.totals >> 12 : 0;
  TF_NO_UNROLL for (int slot = tf_thread(); (slot & -32) < slots; slot += TF_THREADS) {
    notes[slot] = fold_slot(&job, &list, listed, slot, slot < slots, &states);
  }
  TF_NO_UNROLL for (int distance = 1; distance < TF_PIECE_PACKS; distance *= 4) {
    tf_barrier();
    TF_NO_UNROLL for (int slot = tf_thread() * distance; slot < slots;
                      slot += TF_THREADS * distance) {
      join_packs(&job, &list, slot, notes[slot], distance, &states);
    }
  }
}
