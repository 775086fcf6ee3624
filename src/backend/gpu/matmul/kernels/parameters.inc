// What every kernel of a matrix product is told. The host compiles this file too. No length is part
// of a kernel's source, so one kernel serves every shape.

// Two of a tensor's 16 axes are the matrix.
#define TF_MAX_BATCH_RANK 14

// In bytes. The rows of a and b are their lines, whichever way those run. Where a tensor map
// addresses an operand, its batch strides count steps along the map's third axis.
struct Strides {
  i64 row;
  i64 column;
  i64 batch[TF_MAX_BATCH_RANK];
};

struct Parameters {
  i64 m, n, k;
  i64 chain_length;  // The product's `block`.
  i64 item_terms;    // A power of two of chains, or all of k.
  i64 splits;
  i64 tile_rows, tile_columns;  // The tiles of one result matrix.
  i64 items;
  i64 blocks;             // In the launch.
  i64 stored_levels;      // Of the tree, that each block has room for in the workspace.
  i64 split_bytes;        // Between the partial sums of two splits.
  i64 is_result_aligned;  // Whether its rows take wide stores, or the copy engine's.
  i64 swaps_bytes;        // While packing.
  i64 batch_rank;
  i64 batch[TF_MAX_BATCH_RANK];
  struct Strides a, b, bias, result;
};
