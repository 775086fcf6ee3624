// Gives a tile its carries from the tiles before it.
//
// Write the tile's number in base TF_SLOTS. The workspace has an *entry* for the total of each
// tile, then one for each TF_SLOTS tiles, and so on for each digit. For a digit d, the first d
// slots each fetch one entry, and the block builds the tree of those. With 4 slots, tile 27 = 123:
//
//   digit 3   the entries of tiles 24, 25 and 26
//   digit 2   those of tiles 16..19 and 20..23
//   digit 1   that of tiles 0..15
//
// The last tile of such a run publishes the run's entry. So a tile joins the same entries in the
// same order, whenever they arrive, and none has passed through more tiles than there are digits.
//
// On CUDA all this is one launch, whose blocks wait for entries. Blocks draw their tile from a
// counter as they start, so they wait only for blocks that are running, in whatever order the
// device starts them. OpenCL promises neither that those advance nor that their stores are seen.
// There, earlier launches publish every entry, and the input is read twice.

#if TF_DIGITS > 0
#ifdef __CUDACC__
#define TF_COUNT_BITS __popc
#else
#define TF_COUNT_BITS popcount
#endif

// Each word of an entry has 32 bits of a state, and above them a mark that it has arrived. It is
// written and read whole, so it needs no fence.
#define TF_ARRIVED ((u64)1 << 32)
#define TF_COUNTER_BYTES 128

TF_FN volatile TF_GLOBAL u64* words_of(const Thread* t, i64 entry) {
  const i64 first = (t->set * t->p->entries + entry) * (TF_WIDTH * TF_STATE_WORDS * TF_GROUPS);
  return (volatile TF_GLOBAL u64*)(t->workspace + TF_COUNTER_BYTES) + first + t->group;
}

// Only the last slot has the totals.
TF_FN void publish(const Thread* t, i64 entry, const State* totals) {
  if (t->slot != TF_SLOTS - 1) return;
  volatile TF_GLOBAL u64* word = words_of(t, entry);
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    const State s = settle_far(totals[row]);
#define TF_PUBLISH(kind, T, name, combiner, bits)                                        \
  TF_UNROLL for (int shift = 0; shift < 8 * sizeof(T); shift += 32, word += TF_GROUPS) { \
    *word = TF_ARRIVED | (u32)(bits_of_##T(s.name) >> shift);                            \
  }
    TF_FIELDS(TF_PUBLISH)
  }
}

TF_FN void fetch(const Thread* t, i64 entry, State* totals) {
  u64 marks;
  do {
    marks = TF_ARRIVED;
    volatile TF_GLOBAL u64* word = words_of(t, entry);
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
#define TF_FETCH(kind, T, name, combiner, bits)              \
  {                                                          \
    const u64 low = word[0];                                 \
    const u64 high = sizeof(T) == 8 ? word[TF_GROUPS] : low; \
    totals[row].name = value_of_##T(high << 32 | (u32)low);  \
    marks &= low & high;                                     \
    word += sizeof(T) / 4 * TF_GROUPS;                       \
  }
      TF_FIELDS(TF_FETCH)
    }
  } while (TF_WAITS && marks == 0);
}

typedef struct {
  WorkerTree tree;
  State carries[TF_DIGITS * TF_SLOT_BITS][TF_WIDTH][TF_GROUPS];  // The nearest first.
} LookBack;

// Turns the totals of the first `count` slots, and of the one after them, into their nodes.
TF_FN void join_slots(const Thread* t, TF_LOCAL LookBack* m, int count, State* totals) {
  // Emulated shuffles are barriers, which no worker may skip.
  if (TF_LANES > 1 && (TF_EMULATES_PLANES || (t->slot & -TF_LANES) < count)) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      TF_UNROLL for (int span = 1; span < TF_LANES; span *= 2) {
        const State joined = join(TF_ALL, shuffle_state(t, TF_ALL, totals[row], span), totals[row]);
        if (ends_subtree(t->slot, 2 * span)) totals[row] = joined;
      }
      totals[row] = settle(totals[row]);
    }
  }
  join_workers(t, &m->tree, totals);
}

// Joins one run of entries, and publishes its entry in the next digit.
TF_FN void publish_run(const Thread* t, TF_LOCAL LookBack* m) {
  State totals[TF_WIDTH];
  fetch(t, t->p->first_entry + (i64)t->tile * TF_SLOTS + t->slot, totals);
  join_slots(t, m, TF_SLOTS, totals);
  publish(t, t->p->next_entry + t->tile, totals);
}

// Lists the tile's carries, which are ready after one more barrier, and gives their number. The
// last slot starts with the tile's `totals`.
TF_FN int look_back(const Thread* t, TF_LOCAL LookBack* m, State* totals) {
  u32 index = t->tile;               // Of the run that holds this tile.
  u32 count = (u32)t->p->last_tile;  // The runs that have an entry, since a tile follows them.
  i64 first_entry = 0;
  bool ends_run = true;
  int listed = 0;
  TF_UNROLL for (int place = 0; place < TF_DIGITS; ++place) {
    const int digit = index % TF_SLOTS;
    if (t->slot < digit) fetch(t, first_entry + index - digit + t->slot, totals);
    if (place > 0) tf_barrier();  // No thread still reads the last tree.
    join_slots(t, m, digit, totals);
    first_entry += count;
    index /= TF_SLOTS;
    count /= TF_SLOTS;
    ends_run &= digit == TF_SLOTS - 1;
    if (TF_WAITS && ends_run && index < count) publish(t, first_entry + index, totals);

    // A node is a carry if it ends where the digit does, once some of its low bits are cleared.
    const int end = t->slot + 1;
    if (end <= digit && digit - end < (end & -end)) {
      TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
        m->carries[listed + TF_COUNT_BITS(digit - end)][row][t->group] = totals[row];
      }
    }
    listed += TF_COUNT_BITS(digit);
  }
  return listed;
}

TF_FN void take_tile_carries(const Thread* t, const TF_LOCAL LookBack* m, int count, State* states,
                             State* before) {
  TF_NO_UNROLL for (int i = 0; i < count; ++i) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      take_carry(m->carries[i][row][t->group], row, states, before);
    }
  }
}
#endif
