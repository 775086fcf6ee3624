// The states of all the graph's folds, as one struct. TF_STATE_FIELDS(X) calls X(round, type, name,
// identity's bits) for each field, which has 4 or 8 bytes. Every function that takes a `round`
// takes it as a constant, and the fields of other rounds cost nothing.

#define TF_DECLARE(r, T, name, bits) T name;
typedef struct {
  TF_STATE_FIELDS(TF_DECLARE)
} State;

TF_FN State identity(void) {
  State s;
#define TF_CLEAR(r, T, name, bits) s.name = value_of_##T(bits);
  TF_STATE_FIELDS(TF_CLEAR)
  return s;
}

TF_FN State choose(bool condition, State a, State b) {
#define TF_CHOOSE(r, T, name, bits) a.name = condition ? a.name : b.name;
  TF_STATE_FIELDS(TF_CHOOSE)
  return a;
}

TF_FN void put_state(int round, TF_LOCAL State* place, State s){
#define TF_PUT(r, T, name, bits) \
  if (r == round) place->name = s.name;
    TF_STATE_FIELDS(TF_PUT)}

TF_FN State get_state(int round, const TF_LOCAL State* place) {
  State s = identity();
#define TF_GET(r, T, name, bits) \
  if (r == round) s.name = place->name;
  TF_STATE_FIELDS(TF_GET)
  return s;
}

#if TF_LANES > 1
TF_FN u64 shuffle_bits(const Thread* t, u64 bits, int bytes, int mask) {
  const u64 low = tf_shuffle_xor((u32)bits, mask, t->scratch);
  return bytes == 4 ? low : (u64)tf_shuffle_xor((u32)(bits >> 32), mask, t->scratch) << 32 | low;
}

// The state of the lane whose number differs by `mask`.
TF_FN State shuffle_state(const Thread* t, int round, State s, int mask) {
#define TF_SHUFFLE(r, T, name, bits) \
  if (r == round) s.name = value_of_##T(shuffle_bits(t, bits_of_##T(s.name), sizeof(T), mask));
  TF_STATE_FIELDS(TF_SHUFFLE)
  return s;
}
#endif

#if TF_CLUSTER > 1
TF_FN int state_bytes(int round) {
#define TF_SIZE(r, T, name, bits) +(r == round ? sizeof(T) : 0)
  return 0 TF_STATE_FIELDS(TF_SIZE);
}

TF_FN void send_state(int round, State* place, State s, u64* mailbox, int rank) {
#define TF_SEND(r, T, name, bits) \
  if (r == round) tf_send(&place->name, bits_of_##T(s.name), sizeof(T), mailbox, rank);
  TF_STATE_FIELDS(TF_SEND)
}
#endif
