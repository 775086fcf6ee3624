// Stages short rows. The packs of a block's threads lie back to back, so the block copies their
// whole span to shared memory as aligned 16-byte vectors, whatever their own length and alignment.

TF_FN void fill_staging(Thread* t, Access a, TF_GLOBAL char* const* operands) {
  TF_GLOBAL char* input = operands[a.operand];
  const TF_GLOBAL char* begin = group_at(t->p, a.operand, input, t->first_group);
  const TF_GLOBAL char* last =
      group_at(t->p, a.operand, input, t->first_group + TF_GROUPS_PER_BLOCK - 1);
  begin -= (size_t)begin & 15;
  const int bytes = (int)(last - begin) + a.run * a.size;
  TF_UNROLL for (int k = 0; k < (TF_STAGING_VECTORS + TF_THREADS - 1) / TF_THREADS; ++k) {
    const int vector = k * TF_THREADS + tf_thread();
    if (vector * 16 < bytes)
      tf_copy_to_shared(t->staging + vector, (const TF_GLOBAL uint4*)begin + vector);
  }
  tf_finish_copies();
  tf_barrier();
  t->staging_offset = (int)(t->rows[a.operand] - begin);
}

TF_FN void load_staged(const Thread* t, Access a, u32* words, Index first) {
  load_shared_run(words, t->staging, t->staging_offset, a.run * a.size, a.alignment);
}
