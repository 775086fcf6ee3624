// A chunk is the TF_LOADS packs that each of a worker's lanes has in flight. Pack u of a lane is
// pack `u * TF_LANES + lane` of the chunk, so each load instruction reads one run of memory.

typedef struct {
  Index first_pack;  // This lane's.
  bool is_full;      // A constant. If true, every pack is whole.
  Pack packs[TF_LOADS];
  Pack tail;  // The TF_TAIL positions after the last whole pack, in the one lane that it falls to.
} Chunk;

TF_FN Index whole_packs(const Thread* t) { return row_positions(t->p) / TF_DEPTH; }
TF_FN Index tail_position(const Thread* t) { return whole_packs(t) * TF_DEPTH; }

TF_FN Index pack_number(const Chunk* c, int u) { return c->first_pack + u * TF_LANES; }

TF_FN bool is_whole(const Thread* t, const Chunk* c, int u) {
  return c->is_full || pack_number(c, u) < whole_packs(t);
}

TF_FN bool has_tail(const Thread* t, const Chunk* c) {
  const Index distance = whole_packs(t) - c->first_pack;
  return TF_TAIL > 0 && !c->is_full && distance >= 0 && distance < TF_CHUNK_PACKS &&
         distance % TF_LANES == 0;
}

// Loads what `pass` needs. With TF_ONE_STEP, what earlier passes loaded is still there.
TF_FN void load_chunk(const Thread* t, int pass, Chunk* c) {
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    load_pack(t, pass, &c->packs[u], pack_number(c, u) * TF_DEPTH, TF_DEPTH, is_whole(t, c, u));
  }
  if (has_tail(t, c)) load_pack(t, pass, &c->tail, tail_position(t), TF_TAIL, true);
}

#if TF_ROUNDS > 0
// The tree over the first `count` states, a power of two. The array has room for twice as many.
TF_FN State fold_array(int round, State* states, int count) {
  TF_UNROLL for (int k = 0; k < count - 1; ++k) {
    states[count + k] = combine(round, states[2 * k], states[2 * k + 1]);
  }
  return states[2 * count - 2];
}

TF_FN State fold_pack(int round, const Row* rows, int row, Pack* pack, Index first, int count) {
  State leaves[2 * TF_DEPTH_SPAN];
  TF_UNROLL for (int v = 0; v < TF_DEPTH_SPAN; ++v) {
    leaves[v] = identity();
    if (v < count) leaves[v] = leaf(round, &rows[row], pack, row, v, first + v);
  }
  return fold_array(round, leaves, TF_DEPTH_SPAN);
}

#if TF_LANES > 1
// Two lanes that differ by `bit` hold neighbouring subtrees: the upper lane's `upper` follows the
// lower lane's `upper`, and likewise `lower`. Each lane returns the pair that is named for it.
TF_FN State trade(const Thread* t, int round, State lower, State upper, int bit) {
  const bool is_upper = (t->lane & bit) != 0;
  const State other = shuffle_state(t, round, choose(is_upper, lower, upper), bit);
  if (commutes(round)) return combine(round, choose(is_upper, upper, lower), other);
  return combine(round, choose(is_upper, other, lower), choose(is_upper, upper, other));
}

// Folds the lane bits from `first_bit` to below `end_bit`, and leaves the result in all those
// lanes.
TF_FN State fold_lanes(const Thread* t, int round, State s, int first_bit, int end_bit) {
  TF_UNROLL for (int level = 0; level < 5; ++level) {
    if (1 << level >= first_bit && 1 << level < end_bit) s = trade(t, round, s, s, 1 << level);
  }
  return s;
}

// Folds a chunk from its packs' states. Each of the first steps folds one lane bit and halves the
// states that a lane holds, so that the pack number ends up in the low lane bits.
TF_FN State fold_packs(const Thread* t, int round, State* states) {
  TF_UNROLL for (int level = 0; level < 5; ++level) {
    TF_UNROLL for (int k = 0; k < TF_LOADS / 2; ++k) {
      if (k < TF_LOADS >> (level + 1))
        states[k] = trade(t, round, states[2 * k], states[2 * k + 1], 1 << level);
    }
  }
  return fold_lanes(t, round, fold_lanes(t, round, states[0], TF_LOADS, TF_LANES), 1, TF_LOADS);
}
#else
TF_FN State fold_packs(const Thread* t, int round, State* states) {
  return fold_array(round, states, TF_LOADS);
}
#endif

// Gives every lane the chunk's state for each row. What lies past a row's end is the identity.
TF_FN void fold_chunk(const Thread* t, int round, const Row* rows, Chunk* c, State* results) {
  load_chunk(t, round, c);
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    State tail = identity();
    if (has_tail(t, c)) tail = fold_pack(round, rows, row, &c->tail, tail_position(t), TF_TAIL);
    State states[2 * TF_LOADS];
    TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
      const Index pack = pack_number(c, u);
      states[u] = choose(pack == whole_packs(t), tail, identity());
      // Work is skipped only for all lanes at once. A branch on a load's own condition would let
      // the compiler delay that load.
      if (TF_SPARSE && u > 0 && !c->is_full && pack - t->lane >= whole_packs(t)) continue;
      const State whole = fold_pack(round, rows, row, &c->packs[u], pack * TF_DEPTH, TF_DEPTH);
      states[u] = choose(is_whole(t, c, u), whole, states[u]);
    }
    results[row] = fold_packs(t, round, states);
  }
}
#endif

#if TF_EMITS
TF_FN void emit_chunk(const Thread* t, const Row* rows, Chunk* c) {
  load_chunk(t, TF_ROUNDS + 1, c);
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    if (is_whole(t, c, u)) emit_pack(t, rows, &c->packs[u], pack_number(c, u) * TF_DEPTH, TF_DEPTH);
  }
  if (has_tail(t, c)) emit_pack(t, rows, &c->tail, tail_position(t), TF_TAIL);
}
#endif
