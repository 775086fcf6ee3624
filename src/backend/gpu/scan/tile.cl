// Scans a tile. At each level of the tree, every element of a right half is joined to the total of
// the left half. graph/scan_task.hpp explains why that gives the bits of a reduction.

// Scans one row's share of a step, of which each lane has TF_DEPTH states, and gives its total.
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
    TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
      steps[k] = scan_step(t, &states[k * TF_PACK + row]);
    }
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

// Joins a carry to one row's states. Its free fields go to `before` instead.
TF_FN void take_carry(State carry, int row, State* states, State* before) {
  before[row] = join(TF_FREE | TF_FAR, carry, before[row]);
  TF_UNROLL for (int n = row; n < TF_PACKS * TF_PACK; n += TF_WIDTH) {
    states[n] = join(TF_ORDERED, carry, states[n]);
  }
}

// The totals of workers and of tiles are each kept as in a Fenwick tree: an item's *node*
// is the total of the longest subtree that ends with it. The carries of item i are then the nodes
// of i - 1, of (i & (i - 1)) - 1, and so on.
//
//   item   0     1     2     3     4     5     6     7
//   node   0    0..1   2    0..3   4    4..5   6    0..7
TF_FN bool ends_subtree(int item, int items) { return (~item & (items - 1)) == 0; }

typedef struct {
  State nodes[TF_WIDTH][TF_WORKERS][TF_GROUPS];
} WorkerTree;

// Turns the totals of each worker's last lane into nodes, there and in `tree`. So the last slot
// gets the totals of all. Other threads may read the tree after one more barrier.
TF_FN void join_workers(const Thread* t, TF_LOCAL WorkerTree* tree, State* totals) {
  const int worker = (u32)t->slot / TF_LANES;
  TF_UNROLL for (int span = 1; span <= TF_WORKERS; span *= 2) {
    if (span > 1) tf_barrier();
    if (ends_subtree(t->slot, span * TF_LANES)) {
      TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
        if (span > 1) {
          const State left = tree->nodes[row][worker - span / 2][t->group];
          totals[row] = settle(join(TF_ALL, left, totals[row]));
        }
        tree->nodes[row][worker][t->group] = totals[row];
      }
    }
  }
}

TF_FN void take_worker_carries(const Thread* t, const TF_LOCAL WorkerTree* tree, State* states,
                               State* before) {
  TF_NO_UNROLL for (int item = (u32)t->slot / TF_LANES; item > 0; item &= item - 1) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      take_carry(tree->nodes[row][item - 1][t->group], row, states, before);
    }
  }
}
