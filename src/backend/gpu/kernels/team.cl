// Joins the workers of a team through shared memory. The first worker gets the result, and so do
// the others if a later pass needs it.

#define TF_JOINS (TF_ROUNDS > 0 && TF_WORKERS * TF_CLUSTER > 1)

TF_FN bool all_need_result(int round) { return round < TF_ROUNDS || TF_EMITS; }

#if TF_JOINS && TF_LANES > 1
// Each plane posts its state, and then folds everyone's with shuffles: one barrier in all.
#define TF_POSTS (TF_WORKERS * TF_CLUSTER)
#define TF_READERS (TF_POST_SPAN < TF_LANES ? TF_POST_SPAN : TF_LANES)

typedef struct {
  State posts[TF_ROUNDS][TF_TEAMS][TF_WIDTH][TF_POSTS];
  u64 mailboxes[TF_ROUNDS];
} Meeting;

#if TF_CLUSTER > 1
TF_FN void open_meeting(Meeting* m) {
  if (tf_thread() == 0) {
    TF_UNROLL for (int round = 1; round <= TF_ROUNDS; ++round) {
      tf_open_mailbox(&m->mailboxes[round - 1],
                      TF_TEAMS * TF_WIDTH * TF_POSTS * state_bytes(round));
    }
  }
  tf_cluster_arrive();
}

// Lane n posts to block n. A block waits for all that is sent to it, so none is sent to a block
// that has ended. Returns whether this block has received the posts.
TF_FN bool post(const Thread* t, int round, Meeting* m, const State* states) {
  const int receivers = all_need_result(round) ? TF_CLUSTER : 1;
  if (round == 1) tf_cluster_wait();
  if (t->lane < receivers) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      State* place = &m->posts[round - 1][t->team][row][t->rank * TF_WORKERS + t->worker];
      send_state(round, place, states[row], &m->mailboxes[round - 1], t->lane);
    }
  }
  if (t->rank >= receivers) return false;
  tf_await_mail(&m->mailboxes[round - 1]);
  return true;
}
#else
TF_FN bool post(const Thread* t, int round, TF_LOCAL Meeting* m, const State* states) {
  if (t->lane == 0) {
    TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
      put_state(round, &m->posts[round - 1][t->team][row][t->worker], states[row]);
    }
  }
  tf_barrier();
  return true;
}
#endif

TF_FN void join_workers(const Thread* t, int round, TF_LOCAL Meeting* m, State* states) {
  if (!post(t, round, m, states)) return;
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    State read[2 * TF_POST_SPAN / TF_READERS];
    TF_UNROLL for (int k = 0; k < TF_POST_SPAN / TF_READERS; ++k) {
      const int number = t->lane % TF_READERS * (TF_POST_SPAN / TF_READERS) + k;
      read[k] = identity();
      if (number < TF_POSTS) read[k] = get_state(round, &m->posts[round - 1][t->team][row][number]);
    }
    states[row] =
        fold_lanes(t, round, fold_array(round, read, TF_POST_SPAN / TF_READERS), 1, TF_READERS);
  }
}

#elif TF_JOINS
// Threads pair off, one level per barrier. Workers 2n and 2n + 1 share a place: the odd one writes
// it, the even one reads it, and only then may write it for a higher level.
typedef struct {
  State places[TF_WIDTH][(TF_WORKERS + 1) / 2][TF_TEAMS];
} Meeting;

TF_FN void hand_over(const Thread* t, int round, TF_LOCAL Meeting* m, const State* states) {
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    put_state(round, &m->places[row][t->worker / 2][t->team], states[row]);
  }
}

TF_FN void join_workers(const Thread* t, int round, TF_LOCAL Meeting* m, State* states) {
  TF_NO_UNROLL for (int distance = 1; distance < TF_WORKERS; distance *= 2) {
    const int phase = t->worker & (2 * distance - 1);
    if (phase == distance) hand_over(t, round, m, states);
    tf_barrier();
    if (phase == 0 && t->worker + distance < TF_WORKERS) {
      TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
        const State next = get_state(round, &m->places[row][(t->worker + distance) / 2][t->team]);
        states[row] = combine(round, states[row], next);
      }
    }
  }
  if (!all_need_result(round)) return;
  if (t->worker == 0) hand_over(t, round, m, states);
  tf_barrier();
  TF_UNROLL for (int row = 0; row < TF_WIDTH; ++row) {
    states[row] = get_state(round, &m->places[row][0][t->team]);
  }
  tf_barrier();
}
#endif
