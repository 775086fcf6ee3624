// What the kernels of attention are told. The host compiles this file too. No length is part of a
// kernel's source, so one kernel serves every shape.

// The tensors that every kernel takes: those of `graph::AttentionRole`, then parts of the
// workspace.
enum Role {
  Queries,
  Keys,
  Values,
  Mask,
  ResultGradient,
  Result,
  LogSum,
  QueryGradient,
  KeyGradient,
  ValueGradient,
  ScoreGradient,
  Spans,     // A `Span` for each row of the mask.
  Reaches,   // A `Reach` for each TF_ATTENTION_BLOCK keys.
  Deltas,    // A sum for each query.
  Partials,  // For each query, a column for each segment: its sums, maximum and divisor.
  Control,   // One `Signals`.
  RoleCount
};

enum MaskType { NoMask, BoolMask, ElementMask, Float32Mask };

// The keys from a query's first visible one to its last. Both bounds are -1 if it sees none.
struct Span {
  i32 first, end;
  i32 is_plain;  // Whether all between are visible and have no bias, so the mask need not be read.
  i32 padding;
};

// The queries that may see some keys, starting at a group's first.
struct Reach {
  i32 begin, end;
};

// The call's first kernel clears these.
struct Signals {
  u32 items_taken[2];  // By the kernel whose tiles hold queries, and by the one for keys.
  u32 has_nan;         // Whether the tensor cores' results hold one.
};

// In bytes.
struct Strides {
  i64 batch, head, row, column;
};

struct Parameters {
  struct Strides strides[RoleCount];
  u64 factor, scale;  // Their bits in the accumulator type.
  i32 batch, key_heads, group, queries, keys;
  i32 size, value_size;  // Padded to whole 16 bytes.
  i32 is_causal;
  i32 mask_type;

  // A tile has `tile_rows` queries of each of `tile_heads` heads of a group, or `tile_rows` keys.
  i32 tile_heads, tile_rows;
  i32 head_tiles, row_tiles;  // For one key head.
  i32 splits;                 // The items that share a tile.
  i32 section;                // The key heads that are worked on together, and fit the cache.
  i32 items;
  i32 blocks;  // In the launch.

  i32 has_log_sum;
  i32 has_signals;
  i32 stores_segments;  // Whether segments go to `Partials`, for another kernel to join.
  i32 repairs;          // Whether to compute only the tiles whose results hold a NaN.
};

// For the kernel that copies a tensor, whose rows it pads with zeros or cuts.
struct CopyParameters {
  struct Strides from, to;
  i64 heads, rows, from_columns, to_columns;
  i64 elements;  // Of the copy.
  i32 element_bytes, swaps_bytes;
  i32 blocks;
};

// How the copy engine finds a matrix's rows: what a step along each axis adds to the third
// coordinate of its tensor map, and the rows of a box.
struct MapSteps {
  i32 batch, head, row;
  i32 box_rows;
};
