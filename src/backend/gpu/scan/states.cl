// What an element carries through the scan: the fields of all the graph's folds, as one struct.
// TF_FIELDS(X) calls X(kind, type, name, combiner, identity's bits) for each. The kinds are:
//
//   TF_ORDERED  each carry must be joined to the element in turn, as in a sum of floats
//   TF_FREE     carries may be joined to each other first, which is cheaper
//   TF_FAR      free, and only the totals of whole tiles have anything in it
//
// Functions take the kinds that they work on as a constant, and the other fields cost nothing.

#define TF_ORDERED 1
#define TF_FREE 2
#define TF_FAR 4
#define TF_NEAR (TF_ORDERED | TF_FREE)
#define TF_ALL (TF_NEAR | TF_FAR)

#define TF_DECLARE(kind, T, name, combiner, bits) T name;
typedef struct {
  TF_FIELDS(TF_DECLARE)
} State;

TF_FN State identity(void) {
  State s;
#define TF_CLEAR(kind, T, name, combiner, bits) s.name = value_of_##T(bits);
  TF_FIELDS(TF_CLEAR)
  return s;
}

// Joins a total to `s`. Every combiner commutes, so the total may also be the later of the two.
TF_FN State join(int kinds, State total, State s) {
#define TF_JOIN(kind, T, name, combiner, bits) \
  if (kinds & kind) s.name = tf_##combiner##_##T(total.name, s.name);
  TF_FIELDS(TF_JOIN)
  return s;
}

// The state of the lane whose number differs by `mask`.
TF_FN State shuffle_state(const Thread* t, int kinds, State s, int mask) {
#if TF_LANES > 1
#define TF_SHUFFLE_WORD(word) (u64) tf_shuffle_xor((u32)(word), mask* TF_SLOT_STRIDE, t->scratch)
#define TF_SHUFFLE(kind, T, name, combiner, bits)                                     \
  if (kinds & kind) {                                                                 \
    const u64 low = TF_SHUFFLE_WORD(bits_of_##T(s.name));                             \
    const u64 high = sizeof(T) == 8 ? TF_SHUFFLE_WORD(bits_of_##T(s.name) >> 32) : 0; \
    s.name = value_of_##T(high << 32 | low);                                          \
  }
  TF_FIELDS(TF_SHUFFLE)
#endif
  return s;
}
