// The states of all the graph's folds for a group of rows, as one struct. Each field has a copy for
// every row, or only one if it is a count that all rows share. Generated lists describe them:
//
//   TF_STATE_ARRAYS(X)  X(type, name, copies) for each field, whose type has 4 or 8 bytes
//   TF_STATE_FIELDS(X)  X(round, type, name[copy], identity's bits) for each copy
//   TF_STATE_COUNTS(X)  X(name[0]) for each count that rows share
//
// Loops over the copies would take the compiler seconds. Every function that takes a `round` takes
// it as a constant, and the fields of other rounds cost nothing.

#define TF_DECLARE(T, name, copies) T name[copies];
typedef struct {
  TF_STATE_ARRAYS(TF_DECLARE)
} State;

TF_FN State identity(void) {
  State s;
#define TF_CLEAR(r, T, name, bits) s.name = value_of_##T(bits);
  TF_STATE_FIELDS(TF_CLEAR)
  return s;
}

TF_FN State choose(int round, bool condition, State a, State b) {
#define TF_CHOOSE(r, T, name, bits) \
  if (r == round) a.name = condition ? a.name : b.name;
  TF_STATE_FIELDS(TF_CHOOSE)
  return a;
}

TF_FN void copy_counts(State* to, const State* from) {
#define TF_COPY(name) to->name = from->name;
  TF_STATE_COUNTS(TF_COPY);
}

// The TF_SLOTS states that workers exchange through shared memory. Each round has fields of its
// own, so no barrier is needed between rounds.
#define TF_DECLARE_SLOTS(T, name, copies) T name[copies][TF_SLOTS];
typedef struct {
  TF_STATE_ARRAYS(TF_DECLARE_SLOTS)
  u64 mailboxes[TF_ROUNDS];
} SharedStates;

TF_FN void put_state(int round, TF_LOCAL SharedStates* m, int slot, State s) {
#define TF_PUT(r, T, name, bits) \
  if (r == round) m->name[slot] = s.name;
  TF_STATE_FIELDS(TF_PUT);
}

TF_FN State get_state(int round, const TF_LOCAL SharedStates* m, int slot) {
  State s = identity();
#define TF_GET(r, T, name, bits) \
  if (r == round) s.name = m->name[slot];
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

TF_FN void send_state(int round, SharedStates* m, int slot, State s, int rank) {
#define TF_SEND(r, T, name, bits) \
  if (r == round)                 \
    tf_send(&m->name[slot], bits_of_##T(s.name), sizeof(T), &m->mailboxes[r - 1], rank);
  TF_STATE_FIELDS(TF_SEND)
}
#endif
