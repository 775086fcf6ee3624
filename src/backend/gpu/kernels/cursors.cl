// Finds the addresses of a few consecutive positions of an operand.
//
// With several reduced axes, turning a position into an address takes divisions, which are too slow
// to repeat for each element. But a pack is short, so it crosses the end of a line at most once. A
// cursor therefore has two base addresses, and each position picks one:
//
//   line n      . . . . . a b c      a is at `start`, and `left` is 3
//   line n + 1  d e . . . . . .      d is 3 steps on from `wrapped`
//
// If lines have only TF_SHORT_LINE positions, a pack may span many. The same is then done with
// *sheets*, which are runs of the last two reduced axes.

typedef struct {
  TF_GLOBAL char* start;
  TF_GLOBAL char* wrapped;
  Index left;
  int along;  // Of the first position, in its short line.
  Stride line_step;
} Cursor;

// The start of a run of the last `rank` reduced axes.
TF_FN TF_GLOBAL char* run_at(const Thread* t, Access a, Index number, int rank) {
  return within_axes(t, a, t->rows[a.operand], number, 0, TF_REDUCED_RANK - rank);
}

TF_FN Cursor cursor_at(const Thread* t, Access a, Index first) {
  const Divisor axis = t->p->reduced[TF_REDUCED_RANK - 1];
  Index number = first + (Index)t->p->first;
  const Index along = TF_REDUCED_RANK > 1 ? take_digit(&number, axis) : first;
  Cursor cursor;
#if TF_SHORT_LINE > 0
  const Divisor lines = t->p->reduced[TF_REDUCED_RANK - 2];
  const Index line = TF_REDUCED_RANK > 2 ? take_digit(&number, lines) : number;
  const Index lines_left = (Index)lines.value - line;
  cursor.along = (int)along;
  cursor.line_step = t->p->strides[a.operand].reduced[TF_REDUCED_RANK - 2].bytes;
  cursor.left = TF_REDUCED_RANK > 2 ? lines_left * TF_SHORT_LINE - along : 1 << 30;
  cursor.start = advance(a.operand, run_at(t, a, number, 2), line, cursor.line_step);
  cursor.wrapped = advance(a.operand, run_at(t, a, number + 1, 2), -lines_left, cursor.line_step);
  cursor.start = along_line(a, cursor.start, along);
  cursor.wrapped = along_line(a, cursor.wrapped, along);
#else
  cursor.left = (Index)axis.value - along;
  cursor.start = along_line(a, run_at(t, a, number, 1), along);
  cursor.wrapped = along_line(a, run_at(t, a, number + 1, 1), -cursor.left);
#endif
  if (TF_STRADDLES || a.staged) {
    cursor.start = tf_opaque_pointer(cursor.start);
    cursor.wrapped = tf_opaque_pointer(cursor.wrapped);
  }
  return cursor;
}

// `position` is a constant, which counts from the cursor's first.
TF_FN TF_GLOBAL char* position_at(Cursor cursor, Access a, int position) {
  const bool wraps = (TF_STRADDLES || a.staged) && position >= cursor.left;
  TF_GLOBAL char* from = wraps ? cursor.wrapped : cursor.start;
#if TF_SHORT_LINE > 0
  // Positions that are whole lines apart share all but the last term.
  const Stride step = (Stride)a.position_step;
  const int rest = position % TF_SHORT_LINE;
  const bool passes_end = rest > 0 && cursor.along >= TF_SHORT_LINE - rest;
  const Stride offset = rest * step + (passes_end ? cursor.line_step - TF_SHORT_LINE * step : 0);
  return advance(a.operand, from, 1, offset + position / TF_SHORT_LINE * cursor.line_step);
#else
  return along_line(a, from, position);
#endif
}
