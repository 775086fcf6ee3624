// Scans a tile. At each level of the tree, every element of a right half is joined to the total of
// the left half. graph/scan_task.hpp explains why that gives the bits of a reduction.

// Scans one row's part of a step, of which each lane has TF_DEPTH states, and gives its total.
TF_FN State scan_step(const Thread* t, State* states) {
  TF_UNROLL for (int span = 1; span < TF_DEPTH; span *= 2) {
    TF_UNROLL for (int e = 0; e < TF_DEPTH; ++e) {
      if (e & span) states[e] = join(TF_NEAR, states[(e & -span) - 1], states[e]);
    }
  }
  State total = states[TF_DEPTH - 1];
  State before = identity();
  TF_UNROLL for (int span = 1; span < TF_LANES; span *= 2) {
    if (span * TF_DEPTH == 16) total = settle(total);
    const State other = shuffle_state(t, TF_NEAR, total, span);
    if (t->slot & span) {
      before = join(TF_FREE, other, before);
      TF_UNROLL for (int e = 0; e < TF_DEPTH; ++e) states[e] = join(TF_ORDERED, other, states[e]);
    }
    total = join(TF_NEAR, other, total);
  }
  if (TF_LANES == 1) return total;
  TF_UNROLL for (int e = 0; e < TF_DEPTH; ++e) states[e] = join(TF_FREE, before, states[e]);
  return settle(total);
}

// Scans a worker's steps, and gives each row's total.
TF_FN void scan_worker(const Thread* t, State* states, State* totals) {
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    State steps[TF_PACKS];
    TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) steps[k] =
        scan_step(t, &states[k * TF_PACK + row]);
    TF_UNROLL for (int span = 1; span < TF_STEPS; span *= 2) {
      TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
        if (!(k & span)) continue;
        const State left = steps[(k & -span) - 1];
        steps[k] = join(TF_NEAR, left, steps[k]);
        TF_UNROLL for (int e = 0; e < TF_DEPTH; ++e) {
          State* s = &states[k * TF_PACK + row + e];
          *s = join(TF_NEAR, left, *s);
        }
      }
    }
    totals[row] = settle(steps[TF_PACKS - 1]);
  }
}

// The threads that share a group keep a tree of totals in shared memory, as a Fenwick tree does:
// each slot's node is the total of the longest subtree that ends with that slot.
//
//   slot   0     1     2     3     4     5     6     7
//   node   0    0..1   2    0..3   4    4..5   6    0..7
TF_FN TF_LOCAL State* node_at(const Thread* t, TF_LOCAL State* nodes, int row, int slot) {
  return nodes + row * TF_THREADS + tf_thread() + (slot - t->slot) * TF_SLOT_STRIDE;
}

// Builds the tree from totals that each cover `first_span` slots. They become the thread's own
// nodes, so the last slot gets the totals of all.
TF_FN void build_tree(const Thread* t, TF_LOCAL State* nodes, int first_span, State* totals) {
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    TF_UNROLL for (int span = first_span; span < TF_LANES; span *= 2) {
      const State left = shuffle_state(t, TF_ALL, totals[row], span);
      if ((~t->slot & (2 * span - 1)) == 0) totals[row] = settle(join(TF_ALL, left, totals[row]));
    }
    *node_at(t, nodes, row, t->slot) = totals[row];
  }
  TF_UNROLL for (int span = TF_LANES; span < TF_SLOTS; span *= 2) {
    tf_barrier();
    if ((~t->slot & (2 * span - 1)) == 0) {
      TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
        totals[row] = settle(join(TF_ALL, *node_at(t, nodes, row, t->slot - span), totals[row]));
        *node_at(t, nodes, row, t->slot) = totals[row];
      }
    }
  }
  tf_barrier();
}

// Joins the subtrees that make up the first `slots` slots to the thread's states, the nearest
// first. Their free fields go to `before` instead.
TF_FN void take_carries(const Thread* t, TF_LOCAL State* nodes, int slots, State* states,
                        State* before) {
  TF_NO_UNROLL for (; slots > 0; slots &= slots - 1) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      const State carry = *node_at(t, nodes, row, slots - 1);
      before[row] = join(TF_FREE | TF_FAR, carry, before[row]);
      TF_UNROLL for (int n = row; n < TF_PACKS * TF_PACK; n += TF_WIDTH) {
        states[n] = join(TF_ORDERED, carry, states[n]);
      }
    }
  }
}
