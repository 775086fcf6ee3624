// A *team* of TF_TEAM threads finds the best k of a span of TF_TEAM * TF_ITEMS entries, and sorts
// them. A block has several teams if spans are short. There are three ways:
//
// - A team of one thread picks the best that is left, k times.
// - With TF_FILTERS, each thread finds its own best, and the k-th best of those is a bar that at
//   least k entries reach. Only k threads hold any that do, so at most k * TF_ITEMS entries
//   survive, and mostly little over k. Those are ranked.
// - Otherwise the whole span is sorted.

#define TF_TEAMS (TF_THREADS / TF_TEAM)

#if TF_TEAM == 1 && TF_HAS_SPANS
#error "a team of one thread must take its whole row"
#endif

// How many of the entries beat one. Unlike a sort, this needs no barrier.
TF_FN int rank_among(const TF_LOCAL Entry* entries, int count, Entry entry) {
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += beats(entries[i], entry);
  return rank;
}

// A bitonic sort, best first.
TF_FN void sort_entries(TF_LOCAL Entry* entries, int member) {
  TF_NO_UNROLL for (int width = 2; width <= TF_CAPACITY; width *= 2) {
    TF_NO_UNROLL for (int gap = width / 2; gap > 0; gap /= 2) {
      tf_barrier();
      TF_NO_UNROLL for (int pair = member; pair < TF_CAPACITY / 2; pair += TF_TEAM) {
        const int low = 2 * pair - (pair & (gap - 1));
        const Entry a = entries[low];
        const Entry b = entries[low + gap];
        if (beats(b, a) == ((low & width) == 0)) entries[low] = b, entries[low + gap] = a;
      }
    }
  }
  tf_barrier();
}

// Where in the span a thread's item stands.
TF_FN int place_of(int member, int item) {
  return (item / TF_VECTOR * TF_TEAM + member) * TF_VECTOR + item % TF_VECTOR;
}

TF_KERNEL(TF_THREADS) topk(TF_TOPK_PARAMETERS) {
  tf_await_previous_kernel();

  // Neighbouring teams take neighbouring rows. If those are columns, so do neighbouring threads.
  const u32 thread = tf_thread();
  const int team = TF_IS_COLUMNS ? thread % TF_TEAMS : thread / TF_TEAM;
  const int member = TF_IS_COLUMNS ? thread / TF_TEAMS : thread % TF_TEAM;
  const i64 number = (p.first_block + tf_block()) * TF_TEAMS + team;
  const i64 span = TF_HAS_SPANS ? number / p.rows : 0;
  TF_FIND_ROW(row, TF_HAS_SPANS ? number - span * p.rows : lesser(number, p.rows - 1))
  const i64 first = span * p.span;
  // A team past the end has no entries, but meets the others at barriers.
  const bool is_idle = TF_HAS_SPANS ? first >= p.count : number >= p.rows;
  const int count = is_idle ? 0 : (int)lesser(p.span, p.count - first);
  const int kept = (int)lesser(p.k, count);
  const i64 out = span * lesser(p.k, p.span);

  Entry mine[TF_ITEMS];
  TF_UNROLL for (int i = 0; i < TF_ITEMS; i += TF_VECTOR) {
    read_entries(mine + i, TF_VECTOR, row, first + place_of(member, i),
                 place_of(member, i) < count);
  }

  // An odd length spreads them over the banks.
  TF_SHARED Entry lists[TF_TEAMS][(TF_CAPACITY + 1) | 1];
  TF_LOCAL Entry* list = lists[team];
#if TF_TEAM == 1
  Entry last = mine[0];
  TF_UNROLL for (int i = 1; i < TF_ITEMS; ++i) last = beats(mine[i], last) ? mine[i] : last;
  TF_NO_UNROLL for (int at = 0; at < kept; ++at) {
    if (TF_IS_COLUMNS) {
      write_entry(row, at, last);
    } else {
      list[at] = last;
    }
    if (at + 1 == kept) break;
    Entry next = TF_NO_ENTRY;
    TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) {
      next = beats(last, mine[i]) & beats(mine[i], next) ? mine[i] : next;
    }
    last = next;
  }
#if !TF_IS_COLUMNS
  // Neighbouring threads store neighbouring results. Each storing its own would take k times as
  // long.
  tf_barrier();
  TF_UNROLL for (int turn = 0; turn < TF_CAPACITY; ++turn) {
    const u32 result = turn * TF_THREADS + thread;
    const u32 owner = result / TF_CAPACITY;
    const i64 owned = number - team + owner;
    TF_FIND_ROW(other, owned)
    if (owned < p.rows)
      write_entry(other, result % TF_CAPACITY, lists[owner][result % TF_CAPACITY]);
  }
#endif
#elif TF_FILTERS
  TF_SHARED u32 survivors[TF_TEAMS];
  TF_LOCAL Entry* shared_bar = list + TF_CAPACITY;
  const Entry best = best_of(mine);
  list[member] = best;
  // If under k threads have any entries, there may be no k-th best, and all of those survive.
  if (member == 0) survivors[team] = 0, *shared_bar = TF_NO_ENTRY;
  tf_barrier();
  if (rank_among(list, TF_TEAM, best) == (int)p.k - 1) *shared_bar = best;
  tf_barrier();
  const Entry bar = *shared_bar;
  TF_UNROLL for (int i = 0; i < TF_ITEMS; i += TF_VECTOR) {
    if (key_in(summary_of(mine + i)) < key_in(bar) || place_of(member, i) >= count) continue;
    int reach = 0;
    TF_UNROLL for (int j = i; j < i + TF_VECTOR; ++j) reach += !beats(bar, mine[j]);
    u32 at = tf_shared_add(survivors + team, reach);
    TF_UNROLL for (int j = i; j < i + TF_VECTOR; ++j) {
      if (!beats(bar, mine[j])) list[at++] = mine[j];
    }
  }
  tf_barrier();
  const int left = (int)survivors[team];
  TF_NO_UNROLL for (int at = member; at < left; at += TF_TEAM) {
    const int rank = rank_among(list, left, list[at]);
    if (rank < kept) write_entry(row, out + rank, list[at]);
  }
#else
  TF_UNROLL for (int i = 0; i < TF_ITEMS; ++i) list[i * TF_TEAM + member] = mine[i];
  sort_entries(list, member);
  for (int at = member; at < kept; at += TF_TEAM) write_entry(row, out + at, list[at]);
#endif
}
