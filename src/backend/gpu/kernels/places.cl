// Finds neighbouring positions of an operand.

// Where they lie. If they straddle the end of the last reduced axis, the positions from `left`
// on count from `wrapped` instead.
typedef struct {
  TF_GLOBAL char* start;
  TF_GLOBAL char* wrapped;
  Index left;
} Place;

TF_FN TF_GLOBAL char* line_at(const Thread* t, Access a, Index line) {
  return within_axes(t, a, t->rows[a.operand], line, 0, TF_REDUCED_RANK - 1);
}

TF_FN Place place_of(const Thread* t, Access a, Index first) {
  const Divisor axis = t->p->reduced[TF_REDUCED_RANK - 1];
  Index line = first + (Index)t->p->first;
  const Index along = TF_REDUCED_RANK > 1 ? take_digit(&line, axis) : first;
  Place place;
  place.left = (Index)axis.value - along;
  place.start = along_line(a, line_at(t, a, line), along);
  place.wrapped = along_line(a, line_at(t, a, line + 1), -place.left);
  if (TF_STRADDLES || a.staged) {
    place.start = tf_opaque_pointer(place.start);
    place.wrapped = tf_opaque_pointer(place.wrapped);
  }
  return place;
}
