// One thread folds up to 2^TF_LEVELS subtrees, one in each step, and joins them as a binary counter
// counts: `pending[level]` is a subtree of 2^level steps that waits for its sibling. The kernel
// before this text defines `Steps` and `fold_step`.

TF_FN State fold_steps(const Job* job, Steps steps, int count) {
  State pending[TF_LEVELS + 1];
  TF_NO_UNROLL for (int step = 0; step < count; ++step) {
    State carry = fold_step(job, steps, step);
    TF_UNROLL for (int level = 0; level <= TF_LEVELS; ++level) {
      const int below = (1 << level) - 1;
      if ((step & below) != below) continue;
      if (level < TF_LEVELS && (step >> level & 1) != 0) {
        carry = combine(1, pending[level], carry);
      } else {
        pending[level] = carry;
      }
    }
  }
  State total = identity();
  TF_UNROLL for (int level = 0; level <= TF_LEVELS; ++level) {
    if ((count >> level & 1) != 0) total = combine(1, pending[level], total);
  }
  return total;
}
