// The steps of across.cl: the packs of a piece.

typedef struct {
  Segment segment;
  Index position;
} Steps;

TF_FN State fold_step(const Job* job, Steps steps, int step) {
  const Index position = steps.position + step * TF_DEPTH;
  const int count = (int)TF_LEAST(steps.segment.length - position, TF_DEPTH);
  return fold_pack(job, steps.segment, position, count, TF_DEPTH, false);
}
