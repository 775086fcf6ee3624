// Finds neighbouring positions of an operand. They lie in at most two lines, or, if lines have only
// TF_SHORT_LINE positions, in at most two *sheets*: runs of the last two reduced axes.

// If they pass the end of one, the positions from `left` on count from `wrapped` instead.
typedef struct {
  TF_GLOBAL char* start;
  TF_GLOBAL char* wrapped;
  Index left;
  int along;  // Of the first position, in its short line.
  Stride line_step;
} Place;

// The start of a run of the last `rank` reduced axes.
TF_FN TF_GLOBAL char* run_at(const Thread* t, Access a, Index number, int rank) {
  return within_axes(t, a, t->rows[a.operand], number, 0, TF_REDUCED_RANK - rank);
}

TF_FN Place place_of(const Thread* t, Access a, Index first) {
  const Divisor axis = t->p->reduced[TF_REDUCED_RANK - 1];
  Index number = first + (Index)t->p->first;
  const Index along = TF_REDUCED_RANK > 1 ? take_digit(&number, axis) : first;
  Place place;
#if TF_SHORT_LINE > 0
  const Divisor lines = t->p->reduced[TF_REDUCED_RANK - 2];
  const Index line = TF_REDUCED_RANK > 2 ? take_digit(&number, lines) : number;
  const Index lines_left = (Index)lines.value - line;
  place.along = (int)along;
  place.line_step = t->p->strides[a.operand].reduced[TF_REDUCED_RANK - 2].bytes;
  place.left = TF_REDUCED_RANK > 2 ? lines_left * TF_SHORT_LINE - along : 1 << 30;
  place.start = advance(a.operand, run_at(t, a, number, 2), line, place.line_step);
  place.wrapped = advance(a.operand, run_at(t, a, number + 1, 2), -lines_left, place.line_step);
  place.start = along_line(a, place.start, along);
  place.wrapped = along_line(a, place.wrapped, along);
#else
  place.left = (Index)axis.value - along;
  place.start = along_line(a, run_at(t, a, number, 1), along);
  place.wrapped = along_line(a, run_at(t, a, number + 1, 1), -place.left);
#endif
  if (TF_STRADDLES || a.staged) {
    place.start = tf_opaque_pointer(place.start);
    place.wrapped = tf_opaque_pointer(place.wrapped);
  }
  return place;
}

// `position` is a constant, which counts from the first.
TF_FN TF_GLOBAL char* position_at(Place place, Access a, int position) {
  const bool wraps = (TF_STRADDLES || a.staged) && position >= place.left;
  TF_GLOBAL char* from = wraps ? place.wrapped : place.start;
#if TF_SHORT_LINE > 0
  // Positions that are whole lines apart share all but the last term.
  const Stride step = (Stride)a.position_step;
  const int rest = position % TF_SHORT_LINE;
  const bool passes_end = rest > 0 && place.along >= TF_SHORT_LINE - rest;
  const Stride offset = rest * step + (passes_end ? place.line_step - TF_SHORT_LINE * step : 0);
  return advance(a.operand, from, 1, offset + position / TF_SHORT_LINE * place.line_step);
#else
  return along_line(a, from, position);
#endif
}
