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
  i64 groups;     // Group g of a row is elements g, g + groups and so on: TF_GROUP_SIZE of them.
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

#if TF_WIDE_ENTRIES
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
typedef u64 Entry;

TF_FN Entry make_entry(Bits key, i64 index) { return (u64)key << 32 | (u32)~index; }
TF_FN Bits key_in(Entry entry) { return (Bits)(entry >> 32); }
TF_FN i64 index_of(Entry entry) { return (u32)~entry; }
TF_FN bool beats(Entry a, Entry b) { return a > b; }
#endif

#define TF_NO_ENTRY make_entry(0, -1)
#define TF_SIGN ((Bits)1 << (8 * TF_SIZE - 1))

TF_FN i64 lesser(i64 a, i64 b) { return a < b ? a : b; }

TF_FN bool is_nan(Bits bits) { return TF_IS_FLOAT && (bits & (TF_SIGN - 1)) > TF_GREATEST_FLOAT; }

// Keys are unsigned integers of TF_SIZE bytes. Both zeros have one key, and NaNs have the greatest.
TF_FN Bits key_of(Bits bits) {
  Bits key = TF_IS_SIGNED ? bits ^ TF_SIGN : bits;
  const Bits magnitude = bits & (TF_SIGN - 1);
  if (TF_IS_FLOAT) key = bits & TF_SIGN ? TF_SIGN - magnitude : TF_SIGN + magnitude;
  if (is_nan(bits)) key = ~(Bits)0;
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
  i64 length, groups;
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
      p.length,                                                                                \
      p.groups};                                                                               \
  i64 rest = (number);                                                                         \
  TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {                                  \
    const i64 coordinate = axis > 0 ? rest % p.kept[axis] : rest;                              \
    rest /= p.kept[axis];                                                                      \
    row.x += coordinate * p.kept_strides[0][axis];                                             \
    row.values += coordinate * p.kept_strides[1][axis];                                        \
    row.indices += coordinate * p.kept_strides[2][axis];                                       \
  }

TF_FN Bits load_element(Row row, i64 index) {
  u32 words[2];
  load_run(words, row.x + index * row.x_step, TF_SIZE, TF_ALIGNMENT, true);
  const u64 bits = get_bits(words, 0, TF_SIZE);
  return (Bits)(TF_IS_BOOL ? bits != 0 : TF_IS_SWAPPED ? swap_bytes(bits, TF_SIZE) : bits);
}

// All ones or all zeros. The compiler turns a plain choice into a branch around the loads that feed
// it, and each load then waits for the one before.
TF_FN Bits mask_of(bool wanted) { return (Bits)(i64)(i32)tf_opaque(wanted ? ~0U : 0); }

TF_FN Bits read_key(Row row, Bits index, bool wanted) {
  const Bits mask = mask_of(wanted);
  return key_of(load_element(row, index & mask)) & mask;
}

// What lies past the end of a row has key 0. Its index keeps it unique, and behind all real
// entries.
TF_FN Entry read_element(Row row, Bits index) {
  return make_entry(read_key(row, index, index < (Bits)row.length), index);
}

TF_FN Bits member_of(Row row, Bits group, int member) {
  return group + (Bits)member * (Bits)row.groups;
}

// An entry that is not wanted comes behind all that are.
TF_FN Entry read_entry(Row row, i64 at, bool wanted) {
#if TF_READS_INPUT
  return make_entry(read_key(row, (Bits)at, wanted), at);
#elif TF_READS_GROUPS
  const Bits mask = mask_of(wanted);
  const Bits group = (Bits)index_of(row.from[(Bits)at / TF_GROUP_SIZE & mask]) % (Bits)row.groups;
  return read_element(row, member_of(row, group, (Bits)at % TF_GROUP_SIZE) | ~mask);
#else
  return wanted ? row.from[at] : TF_NO_ENTRY;
#endif
}

TF_FN void store_bits(TF_GLOBAL char* to, u64 bits, int size, int alignment) {
  const u32 words[2] = {(u32)bits, (u32)(bits >> 32)};
  store_run(to, words, 0, size, alignment);
}

// A key has lost the sign of a zero, so the last pass reads the element again.
TF_FN void write_entry(Row row, i64 at, Entry entry) {
#if TF_IS_LAST_PASS
  const Bits bits = load_element(row, index_of(entry));
  store_bits(row.values + at * row.value_step, is_nan(bits) ? TF_QUIET_NAN : TF_VALUE(bits),
             TF_VALUE_SIZE, TF_VALUE_ALIGNMENT);
  store_bits(row.indices + at * row.index_step, index_of(entry), TF_INDEX_SIZE, TF_INDEX_ALIGNMENT);
#else
  row.to[at] = entry;
#endif
}
