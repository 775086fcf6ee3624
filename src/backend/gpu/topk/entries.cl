// What the top-k kernels read, compare and write. topk.cpp defines the capital names.
//
// An *entry* is an element's key followed by the complement of its index, so that one comparison
// ranks by value and breaks ties by position. No two entries of a row are equal, the greater comes
// first in the result, and every one is greater than TF_NO_ENTRY, whose bits are all zero.

typedef struct {
  i64 first_block;  // Of this launch.
  i64 rows;
  i64 k;
  i64 length;
  i64 count;      // Entries that a row has before this pass.
  i64 run;        // They stand in sorted runs of this many; the last may be short.
  i64 span;       // So many in turn become one run, of at most k.
  i64 out_count;  // Entries that a row has after this pass.
  i64 steps[3];   // Byte strides along a row of the input, the values and the indices.
  i64 kept[TF_RANK];
  i64 kept_strides[3][TF_RANK];
} Parameters;

#define TF_TOPK_PARAMETERS                                                              \
  TF_POINTER_PARAMETER(x), TF_POINTER_PARAMETER(values), TF_POINTER_PARAMETER(indices), \
      TF_POINTER_PARAMETER(from), TF_POINTER_PARAMETER(to), const Parameters p

#if TF_ENTRY_SIZE == 16
typedef u64 Bits;
typedef struct {
  u64 key;
  u64 complement;
} Entry;

TF_FN Entry make_entry(Bits key, i64 index) {
  const Entry entry = {key, ~(u64)index};
  return entry;
}
TF_FN Bits key_in(Entry entry) { return entry.key; }
TF_FN i64 index_of(Entry entry) { return (i64)~entry.complement; }
TF_FN bool beats(Entry a, Entry b) {
  return (a.key > b.key) | ((a.key == b.key) & (a.complement > b.complement));
}
#else
typedef u32 Bits;
#if TF_ENTRY_SIZE == 8
typedef u64 Entry;
typedef u32 Half;
#else
typedef u32 Entry;
typedef u16 Half;
#endif

TF_FN Entry make_entry(Bits key, i64 index) {
  return (Entry)key << 8 * sizeof(Half) | (Half)~index;
}
TF_FN Bits key_in(Entry entry) { return (Bits)(entry >> 8 * sizeof(Half)); }
TF_FN i64 index_of(Entry entry) { return (Half)~entry; }
TF_FN bool beats(Entry a, Entry b) { return a > b; }
#endif

#define TF_NO_ENTRY make_entry(0, -1)
#define TF_SIGN ((Bits)1 << (8 * TF_SIZE - 1))

TF_FN i64 lesser(i64 a, i64 b) { return a < b ? a : b; }

TF_FN Bits fewer(Bits a, Bits b) { return a < b ? a : b; }

TF_FN bool is_nan(Bits bits) { return TF_IS_FLOAT && (bits & (TF_SIGN - 1)) > TF_GREATEST_FLOAT; }

// Keys are unsigned integers of TF_SIZE bytes. Both zeros have one key, and NaNs have the greatest.
TF_FN Bits key_of(Bits bits) {
  Bits key = TF_IS_SIGNED ? bits ^ TF_SIGN : bits;
  const Bits magnitude = bits & (TF_SIGN - 1);
  if (TF_IS_FLOAT) key = bits & TF_SIGN ? TF_SIGN - magnitude : TF_SIGN + magnitude;
  if (is_nan(bits)) key = ~(Bits)0;
#if TF_IS_SINGLE && defined(TF_NATIVE_MIN_MAX)
  // The same order in half the instructions. The sum has no -0, and the maximum only one NaN.
  const f32 sum = tf_from_bits_f32((u32)bits << (32 - 8 * TF_SIZE)) + 0.0F;
  const u32 plain = tf_bits_f32(tf_max_f32(sum, tf_from_bits_f32(0xff800000U)));
  key = (plain ^ ((u32)((i32)plain >> 31) | 0x80000000U)) >> (32 - 8 * TF_SIZE);
#endif
  return (TF_LARGEST ? key : ~key) & (2 * TF_SIGN - 1);
}

// Where one row lies.
typedef struct {
  const TF_GLOBAL char* x;
  TF_GLOBAL char* values;
  TF_GLOBAL char* indices;
  const TF_GLOBAL Entry* from;
  TF_GLOBAL Entry* to;
  i64 x_step, value_step, index_step;
  i64 length;
} Row;

// A macro, because OpenCL would copy `p` to take its address.
#define TF_FIND_ROW(row, number)                                                               \
  Row row = {                                                                                  \
      TF_POINTER(x),                                                                           \
      TF_POINTER(values),                                                                      \
      TF_POINTER(indices),                                                                     \
      (const TF_GLOBAL Entry*)TF_POINTER(from) + (number) * (TF_READS_GROUPS ? p.k : p.count), \
      (TF_GLOBAL Entry*)TF_POINTER(to) + (number) * p.out_count,                               \
      TF_IS_DENSE ? TF_SIZE : p.steps[0],                                                      \
      p.steps[1],                                                                              \
      p.steps[2],                                                                              \
      p.length};                                                                               \
  i64 row##_rest = (number);                                                                   \
  TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {                                  \
    const i64 coordinate = axis > 0 ? row##_rest % p.kept[axis] : row##_rest;                  \
    row##_rest /= p.kept[axis];                                                                \
    row.x += coordinate * p.kept_strides[0][axis];                                             \
    row.values += coordinate * p.kept_strides[1][axis];                                        \
    row.indices += coordinate * p.kept_strides[2][axis];                                       \
  }

// Reads `count` neighbouring elements, as the bits of this machine's byte order.
TF_FN void load_elements(Bits* elements, int count, Row row, Bits index) {
  u32 words[TF_WORDS(TF_VECTOR * TF_SIZE) + 1];
  const bool may_end = TF_ENDS_IN_VECTOR && count > 1;
  const int present = may_end ? (int)fewer((Bits)row.length - index, count) : count;
  load_part(words, row.x + (i64)index * row.x_step, count * TF_SIZE,
            count > 1 ? TF_VECTOR_ALIGNMENT : TF_ALIGNMENT, true, present * TF_SIZE,
            row.x + (i64)index * row.x_step);
  TF_UNROLL for (int i = 0; i < count; ++i) {
    const u64 bits = get_bits(words, i * TF_SIZE, TF_SIZE);
    elements[i] = (Bits)(TF_IS_BOOL ? bits != 0 : TF_IS_SWAPPED ? swap_bytes(bits, TF_SIZE) : bits);
  }
}

// All ones or all zeros. The compiler turns a plain choice into a branch around the loads that feed
// it, and each load then waits for the one before.
TF_FN Bits mask_of(bool wanted) { return (Bits)(i64)(i32)tf_opaque(wanted ? ~0U : 0); }

// Reads one element or a vector. Those that are not wanted lie past the row's end, and have key 0.
// Their indices keep them behind all real entries.
TF_FN void read_elements(Entry* entries, int count, Row row, Bits index, bool wanted) {
  const Bits mask = mask_of(wanted);
  Bits elements[TF_VECTOR];
  load_elements(elements, count, row, index & mask);
  TF_UNROLL for (int i = 0; i < count; ++i) {
    const Bits own = TF_ENDS_IN_VECTOR && i > 0 ? mask_of(index + i < (Bits)row.length) : mask;
    entries[i] = make_entry(key_of(elements[i]) & own, index + i);
  }
}

// A row is cut into tiles. A tile's vectors are dealt out in turn to its TF_TILE_GROUPS groups, so
// that neighbouring threads read neighbouring vectors.
#define TF_TILE (TF_TILE_GROUPS * TF_GROUP_SIZE)

TF_FN Bits member_of(Bits group, Bits member) {
  const Bits vector = member / TF_VECTOR * TF_TILE_GROUPS + group % TF_TILE_GROUPS;
  return group / TF_TILE_GROUPS * TF_TILE + vector * TF_VECTOR + member % TF_VECTOR;
}

TF_FN Bits group_of(Bits index) {
  return index / TF_TILE * TF_TILE_GROUPS + index / TF_VECTOR % TF_TILE_GROUPS;
}

// Reads one entry or a vector. Those that are not wanted come behind all that are.
TF_FN void read_entries(Entry* entries, int count, Row row, i64 at, bool wanted) {
#if TF_READS_INPUT
  read_elements(entries, count, row, (Bits)at, wanted);
#elif TF_READS_GROUPS
  const Bits mask = mask_of(wanted);
  const Bits group = group_of((Bits)index_of(row.from[(Bits)at / TF_GROUP_SIZE & mask]));
  const Bits index = member_of(group, (Bits)at % TF_GROUP_SIZE) | (~mask & -(Bits)TF_VECTOR);
  read_elements(entries, count, row, index, index < (Bits)row.length);
#else
  const Bits mask = mask_of(wanted);
  const Entry entry = row.from[(Bits)at & mask];
  entries[0] = make_entry(key_in(entry) & mask, (Bits)index_of(entry) | ~mask);
#endif
}

TF_FN Entry read_entry(Row row, i64 at, bool wanted) {
  Entry entry;
  read_entries(&entry, 1, row, at, wanted);
  return entry;
}

// Stands for a vector's entries: the greatest of their keys, with the last of their indices. The
// best of them reaches that, and two vectors rank as their bests do.
TF_FN Entry summary_of(const Entry* vector) {
  Bits key = key_in(vector[0]);
  TF_UNROLL for (int i = 1; i < TF_VECTOR; ++i) {
    key = key > key_in(vector[i]) ? key : key_in(vector[i]);
  }
  return make_entry(key, index_of(vector[TF_VECTOR - 1]));
}

// The best summary of a thread's items. What it reads of the input has rising indices.
TF_FN Entry best_of(const Entry* items) {
  Entry best = summary_of(items);
  TF_UNROLL for (int i = TF_VECTOR; i < TF_ITEMS; i += TF_VECTOR) {
    const Entry next = summary_of(items + i);
    best = (TF_READS_INPUT ? key_in(next) > key_in(best) : beats(next, best)) ? next : best;
  }
  return best;
}

TF_FN void store_bits(TF_GLOBAL char* to, u64 bits, int size, int alignment) {
  const u32 words[2] = {(u32)bits, (u32)(bits >> 32)};
  store_run(to, words, 0, size, alignment);
}

// A key has lost the sign of a zero, so the last pass reads the element again.
TF_FN void write_entry(Row row, i64 at, Entry entry) {
#if TF_IS_LAST_PASS
  Bits bits;
  load_elements(&bits, 1, row, (Bits)index_of(entry));
  store_bits(row.values + at * row.value_step, is_nan(bits) ? TF_QUIET_NAN : TF_VALUE(bits),
             TF_VALUE_SIZE, TF_VALUE_ALIGNMENT);
  store_bits(row.indices + at * row.index_step, index_of(entry), TF_INDEX_SIZE, TF_INDEX_ALIGNMENT);
#else
  row.to[at] = entry;
#endif
}
