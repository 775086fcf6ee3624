// One operand's share of a pack: TF_WIDTH rows by TF_DEPTH positions.
//
// A pack is held as raw words, so that loads in flight take few registers. Its elements form runs
// that are consecutive in memory, and each run starts a new word.

// access.hpp explains the fields. All are constants, except strides that are neither 0 nor dense.
typedef struct {
  int operand;
  int size;
  int depth;
  int run;
  int alignment;
  bool swapped;
  bool staged;
  int outbox;  // Its number, or -1.
  i64 row_step;
  i64 position_step;
  bool has_constant_step;  // Between positions.
} Access;

TF_FN int element_number(int depth, int row, int position) {
  return TF_ROW_MAJOR ? row * depth + position : position * TF_WIDTH + row;
}
TF_FN int row_of(Access a, int element) {
  return TF_ROW_MAJOR ? element / a.depth : element % TF_WIDTH;
}
TF_FN int position_of(Access a, int element) {
  return TF_ROW_MAJOR ? element % a.depth : element / TF_WIDTH;
}

TF_FN int offset_in_words(Access a, int element) {
  return element / a.run * 4 * TF_WORDS(a.run * a.size) + element % a.run * a.size;
}

TF_FN u64 get_element(Access a, const u32* words, int row, int position) {
  const u64 bits =
      get_bits(words, offset_in_words(a, element_number(a.depth, row, position)), a.size);
  return a.swapped ? swap_bytes(bits, a.size) : bits;
}

TF_FN void put_element(Access a, u32* words, int element, u64 bits) {
  put_bits(words, offset_in_words(a, element), a.size, bits);
}

// Moves along a *line*, which is one run of the last reduced axis.
TF_FN TF_GLOBAL char* along_line(Access a, TF_GLOBAL char* from, Index positions) {
  if (a.has_constant_step) return from + positions * a.position_step;
  if (has_plain_addresses(a.operand)) return from + (i64)positions * (Stride)a.position_step;
  return tf_step(from, (i32)positions, (i32)a.position_step);
}

// Moves to an element that `number` counts in row-major order of the reduced axes, from `first` to
// before `end`.
TF_FN TF_GLOBAL char* within_axes(const Thread* t, Access a, TF_GLOBAL char* from, Index number,
                                  int first, int end) {
  TF_UNROLL for (int axis = end - 1; axis >= first; --axis) {
    const Index coordinate = axis > first ? take_digit(&number, t->p->reduced[axis]) : number;
    from = axis == TF_REDUCED_RANK - 1
               ? along_line(a, from, coordinate)
               : advance(a.operand, from, coordinate, t->p->strides[a.operand].reduced[axis].bytes);
  }
  return from;
}
