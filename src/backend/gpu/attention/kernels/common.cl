// What all kernels of attention share: their arguments, tiles, and which keys a query sees.
//
// The host defines the types `Element` and `Sum`, and macros that append to a name the elements'
// type, the sums', or the kind of attention.inc. Rows of queries, keys, values, results and their
// gradients are dense, and start and end on 16 bytes. The other tensors have any aligned strides.

typedef struct Parameters Parameters;
typedef struct Reach Reach;
typedef struct Signals Signals;
typedef struct Span Span;

#define TF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TF_INFINITY ((Sum)tf_from_bits_f32(0x7f800000U))
#define TF_NO_KEY 0x7fffffff  // Greater than any.

// ---- Arguments ----

#define TF_FOR_EACH_TENSOR(X)                                                             \
  X(query), X(key), X(value), X(mask), X(result_gradient), X(result), X(log_sum),         \
      X(query_gradient), X(key_gradient), X(value_gradient), X(score_gradient), X(spans), \
      X(reaches), X(deltas), X(partials), X(control)

// A kernel takes TF_TENSORS, and starts with `const Call call = TF_CALL(&parameters);`.
#define TF_TENSOR_PARAMETER(name) TF_POINTER_PARAMETER(name##_tensor)
#define TF_TENSOR(name) TF_POINTER(name##_tensor)
#define TF_TENSORS TF_FOR_EACH_TENSOR(TF_TENSOR_PARAMETER)
#define TF_CALL(parameters)                       \
  {                                               \
    parameters, { TF_FOR_EACH_TENSOR(TF_TENSOR) } \
  }

typedef struct {
  const Parameters* p;
  TF_GLOBAL char* tensors[RoleCount];
} Call;

// A query or a key, with its head.
typedef struct {
  int batch, head, index;
  bool exists;
} Row;

TF_FN Row make_row(int batch, int head, int index, bool exists) {
  const Row row = {batch, head, index, exists};
  return row;
}

// Row number `number` of a tensor with these lengths.
TF_FN Row nth_row(i64 number, int batch, int heads, int rows) {
  const i64 matrix = number / rows;
  const i64 entry = matrix / heads;
  return make_row((int)entry, (int)(matrix - entry * heads), (int)(number - matrix * rows),
                  entry < batch);
}

TF_FN TF_GLOBAL char* row_of(const Call* call, int role, Row row) {
  const struct Strides* strides = &call->p->strides[role];
  return call->tensors[role] + row.batch * strides->batch + row.head * strides->head +
         row.index * strides->row;
}

TF_FN TF_GLOBAL Element* elements_of(const Call* call, int role, Row row) {
  return (TF_GLOBAL Element*)row_of(call, role, row);
}

TF_FN TF_GLOBAL Sum* sums_of(const Call* call, int role, Row row, int column) {
  return (TF_GLOBAL Sum*)(row_of(call, role, row) + column * call->p->strides[role].column);
}

TF_FN TF_GLOBAL Signals* signals_of(const Call* call) {
  return (TF_GLOBAL Signals*)call->tensors[Control];
}

// ---- Values ----

TF_FN Sum score_factor(const Parameters* p) { return TF_OF_SUM(value_of_)(p->factor); }
TF_FN Sum gradient_scale(const Parameters* p) { return TF_OF_SUM(value_of_)(p->scale); }

// Rounds to an element. A zero is +0, and a NaN canonical.
TF_FN Element to_element(Sum x) {
  const Element rounded = TF_OF_TYPE(tf_canonical_)(TF_NARROW(x));
  return TF_WIDEN(rounded) == 0 ? (Element)0 : rounded;
}

TF_FN void store_log_sum(const Call* call, Row query, Sum maximum, Sum divisor) {
  if (!call->p->has_log_sum) return;
  *sums_of(call, LogSum, query, 0) =
      TF_OF_SUM(tf_canonical_)(TF_OF_KIND(tf_log_sum_)(maximum, divisor));
}

// ---- Tiles ----

// An item of work: a tile, and which of its splits.
typedef struct {
  int batch, key_head;
  int head;  // The first, counted within the group.
  int row;   // The first query or key.
  int split;
} Tile;

// Items go through the key heads a section at a time, so that what they stream stays in the cache.
// Under a causal mask the last queries and the first keys have most work, so they come first.
TF_FN Tile find_tile(const Parameters* p, u32 item, bool holds_queries) {
  const u32 section_items = (u32)p->section * p->row_tiles * p->head_tiles * p->splits;
  const u32 first = item / section_items * p->section, place = item % section_items;
  const u32 width = TF_MIN((u32)p->section, (u32)p->batch * p->key_heads - first);
  const u32 matrix = first + place % width, rank = place / width / p->splits;
  const int row_tile = rank / p->head_tiles;
  Tile tile;
  tile.batch = matrix / p->key_heads;
  tile.key_head = matrix % p->key_heads;
  tile.head = rank % p->head_tiles * p->tile_heads;
  tile.row = (holds_queries ? p->row_tiles - 1 - row_tile : row_tile) * p->tile_rows;
  tile.split = place / width % p->splits;
  return tile;
}

TF_FN Row query_in_tile(const Parameters* p, Tile tile, u32 row) {
  const int head = row / p->tile_rows, query = tile.row + row % p->tile_rows;
  return make_row(tile.batch, tile.key_head * p->group + tile.head + head, query,
                  head < p->tile_heads && tile.head + head < p->group && query < p->queries);
}

// A key of the tile's key head.
TF_FN Row key_at(const Parameters* p, Tile tile, int key) {
  return make_row(tile.batch, tile.key_head, key, key < p->keys);
}

// ---- Visibility ----

// Kernels whose speed depends on the mask's type are compiled for it.
#ifdef TF_MASK_TYPE
TF_FN int mask_type(const Parameters* p) { return TF_MASK_TYPE; }
#else
TF_FN int mask_type(const Parameters* p) { return p->mask_type; }
#endif

TF_FN u64 load_mask(const Parameters* p, const TF_GLOBAL char* entry) {
  if (mask_type(p) == BoolMask) return *(const TF_GLOBAL u8*)entry;
  if (mask_type(p) == Float32Mask) return *(const TF_GLOBAL u32*)entry;
  return TF_OF_TYPE(bits_of_)(*(const TF_GLOBAL Element*)entry);
}

// Whether an entry of the mask leaves its key visible, and with what bias.
TF_FN bool decode_mask(const Parameters* p, u64 bits, Sum* bias) {
  *bias = 0;
  if (mask_type(p) == BoolMask) return bits != 0;
  const bool is_float32 = mask_type(p) == Float32Mask;
  *bias = is_float32 ? value_of_f32(bits) : TF_WIDEN(TF_OF_TYPE(value_of_)(bits));
  return !(*bias <= (is_float32 ? TF_HIDING_f32 : TF_OF_TYPE(TF_HIDING_)));
}

// A query that does not exist has TF_NO_KEY for its first.
TF_FN Span span_of(const Call* call, Row query) {
  const Parameters* p = call->p;
  Span span = {TF_NO_KEY, -1, 1, 0};
  if (!query.exists) return span;
  span.first = 0, span.end = p->keys;
  if (mask_type(p) != NoMask) span = *(const TF_GLOBAL Span*)row_of(call, Spans, query);
  if (p->is_causal) span.end = TF_MIN(span.end, query.index + 1 + p->keys - p->queries);
  if (span.end <= span.first) span.first = span.end = -1, span.is_plain = 1;
  return span;
}

// `anchor` is the head's first query that sees any key, from which groups are counted.
TF_FN Reach make_reach(int anchor, int begin, int end) {
  const Reach reach = {begin < end ? begin - (begin - anchor) % TF_GROUP_SIZE : 0,
                       begin < end ? end : 0};
  return reach;
}

// The queries of a head that may see a tile of keys, which lies within one block.
TF_FN Reach reach_of(const Call* call, Tile tile, int head) {
  const Parameters* p = call->p;
  if (mask_type(p) != NoMask) {
    const Row block = make_row(tile.batch, head, tile.row / TF_ATTENTION_BLOCK, true);
    return *(const TF_GLOBAL Reach*)row_of(call, Reaches, block);
  }
  if (!p->is_causal) return make_reach(0, 0, p->queries);
  const int lead = p->queries - p->keys;
  return make_reach(TF_MAX(lead, 0), TF_MAX(lead + tile.row, 0), p->queries);
}
