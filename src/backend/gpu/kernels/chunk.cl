// Folds a chunk: the TF_LOADS packs that each of a worker's lanes has in flight.
//
// Pack u of a lane is pack `u * TF_LANES + lane` of the chunk, so that each load instruction reads
// one run of memory. With 4 lanes and 2 loads:
//
//   pack of the chunk   0  1  2  3  4  5  6  7
//   lane                0  1  2  3  0  1  2  3
//   load                0  0  0  0  1  1  1  1
//
// The tree must therefore join across lanes first, and across loads last. A butterfly for each load
// would take TF_LOADS times the shuffles, so `fold_packs` has the lanes share that work.

typedef struct {
  Index first_pack;  // This lane's.
  bool is_full;      // A constant. If true, every pack is whole.
  Pack packs[TF_LOADS];
  Pack tail;  // The TF_TAIL positions after the last whole pack, in the one lane that it falls to.
} Chunk;

TF_FN Index tail_position(const Thread* t) { return whole_packs(t) * TF_DEPTH; }

TF_FN Index pack_number(const Chunk* c, int u) { return c->first_pack + u * TF_LANES; }

TF_FN bool is_whole(const Thread* t, const Chunk* c, int u) {
  return c->is_full || (TF_FITTED && u < TF_LOADS - 1) || pack_number(c, u) < whole_packs(t);
}

// Whether a load's packs may hold any number of positions, which `positions_in` then gives.
TF_FN bool is_partial(int u) { return TF_PARTIAL && u == TF_LOADS - 1; }

TF_FN int positions_in(const Thread* t, const Chunk* c, int u) {
  if (!is_partial(u)) return TF_DEPTH;
  return (int)least(row_positions(t->p) - pack_number(c, u) * TF_DEPTH, TF_DEPTH);
}

TF_FN bool has_tail(const Thread* t, const Chunk* c) {
  const Index distance = whole_packs(t) - c->first_pack;
  return TF_TAIL > 0 && !c->is_full && distance >= 0 && distance < TF_CHUNK_PACKS &&
         distance % TF_LANES == 0;
}

// Loads what `pass` needs. With TF_ONE_STEP, what earlier passes loaded is still there.
TF_FN void load_chunk(const Thread* t, int pass, Chunk* c) {
  // Of a cluster's many planes, only one has the row's end. The others need no checks.
  if (TF_CLUSTER > 1 && !TF_EVEN && pass == 1 && tf_in_all_lanes(is_whole(t, c, TF_LOADS - 1))) {
    TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
      load_pack(t, pass, &c->packs[u], pack_number(c, u) * TF_DEPTH, TF_DEPTH, true);
    }
    return;
  }
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    // The compiler may wait for one conditional load before it issues the next, where registers are
    // short. A pack past the end then repeats the row's last instead.
    const Index pack =
        TF_REPEATS_PACKS ? least(pack_number(c, u), whole_packs(t) - 1) : pack_number(c, u);
    load_pack(t, pass, &c->packs[u], pack * TF_DEPTH, positions_in(t, c, u),
              TF_REPEATS_PACKS || is_partial(u) || is_whole(t, c, u));
  }
  // Otherwise the tail's addresses would be worked out early, and fill registers in every step.
  if (has_tail(t, c))
    load_pack(t, pass, &c->tail, tail_position(t) + (TF_ONE_STEP ? 0 : (i32)tf_opaque(0)), TF_TAIL,
              true);
}

#if TF_ROUNDS > 0
// The tree over the first `count` states, a power of two. The array has room for twice as many.
TF_FN State fold_array(int round, State* states, int count) {
  TF_UNROLL for (int k = 0; k < count - 1; ++k) {
    states[count + k] = combine(round, states[2 * k], states[2 * k + 1]);
  }
  return states[2 * count - 2];
}

// A deep pack is folded in *slices*. One array of all its states would be too large for the
// compiler to keep in registers, and would take it minutes.
#define TF_SLICE (TF_DEPTH_SPAN < 16 ? TF_DEPTH_SPAN : 16)

// Folds the slice that starts at the pack's position `start`.
TF_FN State fold_slice(int round, const Row* rows, Pack* pack, Index first, int count, int start) {
  State leaves[2 * TF_SLICE];
  TF_UNROLL for (int k = 0; k < TF_SLICE; ++k) {
    const int v = start + k;
    leaves[k] = identity();
#define TF_LEAF(row) put_leaf(round, &rows[row], pack, row, v, first + v, &leaves[k]);
    // Where `count` varies, a choice afterwards is cheaper than a branch for each position.
    if (v < (TF_PARTIAL ? TF_DEPTH : count)) {
      TF_EACH_ROW(TF_LEAF);
    }
    if (TF_PARTIAL) leaves[k] = choose(round, v < count, leaves[k], identity());
  }
  return fold_array(round, leaves, TF_SLICE);
}

TF_FN State fold_pack(int round, const Row* rows, Pack* pack, Index first, int count) {
  State slices[2 * TF_DEPTH_SPAN / TF_SLICE];
  TF_UNROLL for (int k = 0; k < TF_DEPTH_SPAN / TF_SLICE; ++k) {
    slices[k] = fold_slice(round, rows, pack, first, count, k * TF_SLICE);
  }
  return fold_array(round, slices, TF_DEPTH_SPAN / TF_SLICE);
}

#if TF_LANES > 1
// Joins two pairs of subtrees with one shuffle. Two lanes whose numbers differ in `bit` each hold a
// `lower` and an `upper` state, and the upper lane's states follow the lower lane's in the row. The
// lower lane returns the join of both `lower`s, and the upper lane that of both `upper`s.
// `are_full` is a constant, which says that no subtree reaches past the row's end.
TF_FN State exchange_and_combine(const Thread* t, int round, State lower, State upper, int bit,
                                 bool are_full) {
  // Without `tf_opaque`, the compiler turns the choices of several exchanges into branches.
  const bool is_upper = (tf_opaque(t->lane) & bit) != 0;
  State other = shuffle_state(t, round, choose(round, is_upper, lower, upper), bit);
  if (are_full) copy_counts(&other, &lower);
  if (commutes(round)) return combine(round, choose(round, is_upper, upper, lower), other);
  return combine(round, choose(round, is_upper, other, lower),
                 choose(round, is_upper, upper, other));
}

// A butterfly over the lane bits from `first_bit` to below `end_bit`. It leaves the result in all
// those lanes.
TF_FN State fold_lanes(const Thread* t, int round, State s, int first_bit, int end_bit,
                       bool are_full) {
  TF_UNROLL for (int level = 0; level < 5; ++level) {
    if (1 << level >= first_bit && 1 << level < end_bit)
      s = exchange_and_combine(t, round, s, s, 1 << level, are_full);
  }
  return s;
}

// The loads that the lanes can share out among them.
#define TF_SHARED_LOADS (TF_LOAD_SPAN < TF_LANES ? TF_LOAD_SPAN : TF_LANES)

// Folds a chunk from its packs' states. Each of the first levels joins across one lane bit and
// halves the states that a lane holds, until it has one, and its low lane bits say which load that
// belongs to. Butterflies then join across the remaining lane bits, and last across the loads. If
// there are more loads than lanes, several states are left, and each takes those butterflies.
TF_FN State fold_packs(const Thread* t, int round, State* states, bool are_full) {
  if (is_order_free(round))
    return fold_lanes(t, round, fold_array(round, states, TF_LOAD_SPAN), 1, TF_LANES, are_full);
  TF_UNROLL for (int level = 0; level < 5; ++level) {
    TF_UNROLL for (int k = 0; k < TF_LOAD_SPAN / 2; ++k) {
      if (2 << level > TF_SHARED_LOADS || k >= TF_LOAD_SPAN >> (level + 1)) continue;
      states[k] = 2 * k << level >= TF_LOADS
                      ? identity()
                      : exchange_and_combine(t, round, states[2 * k], states[2 * k + 1], 1 << level,
                                             are_full);
    }
  }
  TF_UNROLL for (int k = 0; k < TF_LOAD_SPAN / TF_SHARED_LOADS; ++k) {
    if (k * TF_SHARED_LOADS >= TF_LOADS) continue;
    const State own_pack = fold_lanes(t, round, states[k], TF_SHARED_LOADS, TF_LANES, are_full);
    states[k] = fold_lanes(t, round, own_pack, 1, TF_SHARED_LOADS, are_full);
  }
  return fold_array(round, states, TF_LOAD_SPAN / TF_SHARED_LOADS);
}
#else
TF_FN State fold_packs(const Thread* t, int round, State* states, bool are_full) {
  return fold_array(round, states, TF_LOADS);
}
#endif

// Gives every lane the chunk's state. What lies past the rows' end is the identity.
TF_FN State fold_chunk(const Thread* t, int round, const Row* rows, Chunk* c) {
  load_chunk(t, round, c);
  State states[2 * TF_LOAD_SPAN];
  TF_UNROLL for (int u = TF_LOADS; u < TF_LOAD_SPAN; ++u) states[u] = identity();
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    const Index pack = pack_number(c, u);
    states[u] = identity();
    // Work is skipped only for all lanes at once. A branch on a load's own condition would let
    // the compiler delay that load.
    if (TF_SPARSE && u > 0 && !c->is_full && pack - t->lane >= whole_packs(t)) continue;
    states[u] = fold_pack(round, rows, &c->packs[u], pack * TF_DEPTH, positions_in(t, c, u));
    if (!is_partial(u)) fold_words(round, rows, &c->packs[u], pack * TF_DEPTH, &states[u]);
  }
  if (c->is_full || TF_PARTIAL)
    return fold_packs(t, round, states, !TF_PARTIAL && TF_LOADS == TF_LOAD_SPAN);
  // If all lanes' packs are whole, the compiler knows the counts of moments. They then need no
  // shuffle, which halves the work of an exchange.
  if (TF_SHARES_COUNTS && TF_LANES > 1 && TF_TESTS_FULLNESS && !TF_FITTED &&
      tf_in_all_lanes(is_whole(t, c, TF_LOADS - 1))) {
    TF_UNROLL for (int u = 1; u < TF_LOADS; ++u) copy_counts(&states[u], &states[0]);
    return fold_packs(t, round, states, true);
  }

  State tail = identity();
  if (has_tail(t, c)) tail = fold_pack(round, rows, &c->tail, tail_position(t), TF_TAIL);
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    const State rest = choose(round, pack_number(c, u) == whole_packs(t), tail, identity());
    states[u] = choose(round, is_whole(t, c, u), states[u], rest);
  }
  return fold_packs(t, round, states, false);
}
#endif

#if TF_EMITS
TF_FN void emit_chunk(const Thread* t, int pass, const Row* rows, Chunk* c) {
  load_chunk(t, pass, c);
  TF_UNROLL for (int u = 0; u < TF_LOADS; ++u) {
    if (is_partial(u) || is_whole(t, c, u))
      emit_pack(t, pass, rows, &c->packs[u], pack_number(c, u) * TF_DEPTH, positions_in(t, c, u));
#if TF_OUTBOXES > 0
    if ((u + 1) % TF_SPAN_LOADS > 0) continue;
    tf_plane_barrier();
#define TF_EMPTY(i) \
  empty_outbox(t, access_##i(t->p), (pack_number(c, u + 1 - TF_SPAN_LOADS) - t->lane) * TF_DEPTH);
    TF_EACH_OUTBOX(TF_EMPTY)
    if (u + 1 < TF_LOADS || !TF_ONE_STEP) tf_plane_barrier();
#endif
  }
  if (has_tail(t, c)) emit_pack(t, pass, rows, &c->tail, tail_position(t), TF_TAIL);
}
#endif
