// Joins the states of the workers that share a group, through shared memory and in the order of the
// tree. The first worker gets the result, and so do the others if a later pass needs it. Workers
// with several lanes use shuffles for this, and lone threads use barriers.

#define TF_JOINS (TF_ROUNDS > 0 && TF_WORKERS * TF_CLUSTER > 1)

TF_FN bool all_need_result(int round) { return round < TF_ROUNDS || TF_EMITS; }

#if TF_JOINS && TF_LANES > 1
// Each worker *posts* its state to a slot in shared memory. Those that need the result then read
// all the group's posts and fold them with shuffles, so there is only one barrier.
#define TF_POSTS (TF_WORKERS * TF_CLUSTER)
#define TF_READERS (TF_POST_SPAN < TF_LANES ? TF_POST_SPAN : TF_LANES)

// Whether the thread's plane may hold a first worker.
TF_FN bool is_in_first_plane(const Thread* t) { return TF_LANES < 32 || t->worker == 0; }

#if TF_CLUSTER > 1
TF_FN void open_mailboxes(SharedStates* m) {
  if (tf_thread() == 0) {
    TF_UNROLL for (int round = 1; round <= TF_ROUNDS; ++round) {
      tf_open_mailbox(&m->mailboxes[round - 1], TF_SLOTS * state_bytes(round));
    }
  }
  tf_cluster_arrive();
}

// In a cluster, lane n posts to the shared memory of block n. A block waits for all that is sent to
// it, so nothing is sent to a block that has ended. Returns whether this plane is to fold the
// posts.
TF_FN bool post(const Thread* t, int round, SharedStates* m, State s) {
  const int receivers = all_need_result(round) ? TF_CLUSTER : 1;
  if (round == 1) tf_cluster_wait();
  const int slot = t->group_in_block * TF_POSTS + t->rank * TF_WORKERS + t->worker;
  if (t->lane < receivers) send_state(round, m, slot, s, t->lane);
  if (!all_need_result(round) && !(t->rank == 0 && is_in_first_plane(t))) return false;
  tf_await_mail(&m->mailboxes[round - 1]);
  return true;
}
#else
TF_FN bool post(const Thread* t, int round, TF_LOCAL SharedStates* m, State s) {
  if (t->lane == 0) put_state(round, m, t->group_in_block * TF_POSTS + t->worker, s);
  tf_barrier();
  // An emulated shuffle is a barrier, which no plane may miss.
  return TF_EMULATES_PLANES || all_need_result(round) || is_in_first_plane(t);
}
#endif

TF_FN State join_workers(const Thread* t, int round, TF_LOCAL SharedStates* m, State s) {
  if (!post(t, round, m, s)) return s;
  State read[2 * TF_POST_SPAN / TF_READERS];
  TF_UNROLL for (int k = 0; k < TF_POST_SPAN / TF_READERS; ++k) {
    const int number = t->lane % TF_READERS * (TF_POST_SPAN / TF_READERS) + k;
    read[k] = identity();
    if (number < TF_POSTS) read[k] = get_state(round, m, t->group_in_block * TF_POSTS + number);
  }
  return fold_lanes(t, round, fold_array(round, read, TF_POST_SPAN / TF_READERS), 1, TF_READERS,
                    false);
}

#elif TF_JOINS
// Threads pair off, one level per barrier. Workers 2n and 2n + 1 share a slot: the odd one writes
// it, the even one reads it, and only then may write it for a higher level.
TF_FN int slot_of_worker(const Thread* t, int worker) {
  return worker / 2 * TF_GROUPS_PER_BLOCK + t->group_in_block;
}

TF_FN State join_workers(const Thread* t, int round, TF_LOCAL SharedStates* m, State s) {
  TF_NO_UNROLL for (int distance = 1; distance < TF_WORKERS; distance *= 2) {
    const int phase = t->worker & (2 * distance - 1);
    if (phase == distance) put_state(round, m, slot_of_worker(t, t->worker), s);
    tf_barrier();
    if (phase == 0 && t->worker + distance < TF_WORKERS) {
      s = combine(round, s, get_state(round, m, slot_of_worker(t, t->worker + distance)));
    }
  }
  if (!all_need_result(round)) return s;
  if (t->worker == 0) put_state(round, m, t->group_in_block, s);
  tf_barrier();
  return get_state(round, m, t->group_in_block);
}
#endif
