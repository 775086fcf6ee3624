// The steps of merge.cl: TF_LOADS saved states each.

typedef struct {
  i64 stretch;  // In which the segment starts.
  i64 first;    // The number of the first piece.
  i64 distance;
  int count;
} Steps;

TF_FN TF_GLOBAL State* saved_state(const Job* job, Steps steps, int number) {
  const i64 piece = steps.first + number * steps.distance;
  return state_at(job, entry_of(steps.stretch + piece, piece));
}

TF_FN State fold_step(const Job* job, Steps steps, int step) {
  State states[2 * TF_LOADS];
  TF_UNROLL for (int k = 0; k < TF_LOADS; ++k) {
    const int number = step * TF_LOADS + k;
    const State saved = *saved_state(job, steps, TF_LEAST(number, steps.count - 1));
    states[k] = choose(1, number < steps.count, saved, identity());
  }
  TF_UNROLL for (int k = 0; k < TF_LOADS - 1; ++k) {
    states[TF_LOADS + k] = combine(1, states[2 * k], states[2 * k + 1]);
  }
  return states[2 * TF_LOADS - 2];
}
