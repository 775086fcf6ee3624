// What the two multiplying kernels share: the list of work, and the tree over a tile's chains.
//
// An item is one tile of one result matrix, over one split of k. A launch has no more blocks than
// the device runs at once, and each takes items in turn. A cluster of blocks takes one item, whose
// tile is then TF_CLUSTER_M x TF_CLUSTER_N times as large.

typedef struct {
  u32 matrix, split;
  i64 row, column;  // Where the tile starts.
  i64 begin, end;   // Its terms.
} Item;

// Tiles are numbered down the columns of a band of 2048 rows, so those in progress at one time form
// a rough square, and share their operands in the L2 cache.
TF_FN Item find_item(const Parameters* p, u32 index) {
  const u32 tile_rows = (u32)p->tile_rows, tile_columns = (u32)p->tile_columns;
  const u32 height = TF_TILE_M * TF_CLUSTER_M, band = TF_MIN(2048 / height, tile_rows);
  const u32 tile = index % (tile_rows * tile_columns), layer = index / (tile_rows * tile_columns);
  const u32 band_top = tile / (band * tile_columns) * band;
  const u32 band_rows = TF_MIN(band, tile_rows - band_top);
  const u32 in_band = tile - band_top * tile_columns;

  Item item;
  item.matrix = layer / (u32)p->splits;
  item.split = layer % (u32)p->splits;
  item.row = (i64)(band_top + in_band % band_rows) * height;
  item.column = (i64)(in_band / band_rows) * (TF_TILE_N * TF_CLUSTER_N);
  item.begin = item.split * p->item_terms;
  item.end = TF_MIN(item.begin + p->item_terms, p->k);
  return item;
}

// A level of the tree in memory holds TF_SUMS sums for each of TF_WORKERS threads, in runs.
enum { node_run = TF_MIN(TF_SUMS, 4), level_bytes = TF_SUMS * TF_WORKERS * TF_SUM_SIZE };

TF_FN int node_offset(int first) {
  return (first * TF_WORKERS + tf_thread() * node_run) * TF_SUM_SIZE;
}

TF_FN void add_level(Sum* sums, const TF_GLOBAL char* level) {
  TF_UNROLL for (int first = 0; first < TF_SUMS; first += node_run) {
    Sum node[node_run];
    load_sums(node, level + node_offset(first), node_run, true);
    TF_UNROLL for (int i = 0; i < node_run; ++i) sums[first + i] = node[i] + sums[first + i];
  }
}

TF_FN void store_level(TF_GLOBAL char* level, const Sum* sums) {
  TF_UNROLL for (int first = 0; first < TF_SUMS; first += node_run) {
    store_sums(level + node_offset(first), sums + first, node_run);
  }
}

// The tree works like a binary counter. Before chain number i, level l holds a finished subtree of
// 2^l chains if bit l of i is set. The chain takes in the subtrees from the lowest level up, and
// comes to rest at the first empty level. The last chain takes in all of them, and is the root.
//
// The lowest TF_HELD_LEVELS are in `held`, which is registers. The next TF_SHARED_LEVELS, at most
// one and only on CUDA, are in `shared`. The rest are in this block's part of `nodes`.
TF_FN void join_chain(const Parameters* p, Sum* sums, Sum* held, TF_GLOBAL char* shared,
                      TF_GLOBAL char* nodes, u64 chain, bool is_last) {
  bool is_climbing = true;
  TF_UNROLL for (int level = 0; level < TF_HELD_LEVELS; ++level, chain >>= 1) {
    Sum* node = held + level * TF_SUMS;
    const bool takes = is_climbing && (chain & 1) != 0;
    const bool rests = is_climbing && !takes && !is_last;
    if (tf_opaque(takes)) {
      TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) sums[i] = node[i] + sums[i];
    }
    // Left to itself, the compiler merges these branches and spills, or makes them selections.
    if (tf_opaque(rests)) {
      tf_opaque(0);
      TF_UNROLL for (int i = 0; i < TF_SUMS; ++i) node[i] = sums[i];
    }
    is_climbing = is_climbing && !rests;
  }
  if (!is_climbing) return;

  if (TF_SHARED_LEVELS > 0) {
    if (chain & 1) {
      add_level(sums, shared);
    } else if (!is_last) {
      store_level(shared, sums);
      return;
    }
    chain >>= 1;
  }

  nodes += tf_block() * p->stored_levels * level_bytes;
  TF_NO_UNROLL for (; is_last ? chain != 0 : (chain & 1) != 0; chain >>= 1, nodes += level_bytes) {
    if (chain & 1) add_level(sums, nodes);
  }
  if (!is_last) store_level(nodes, sums);
}
