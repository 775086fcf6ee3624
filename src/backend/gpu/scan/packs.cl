// Loads a thread's packs as states, and stores their results. Pack k is step k % TF_STEPS of the
// thread's group number k / TF_STEPS, and its element e is state k * TF_PACK + e.

TF_FN Index group_of(const Thread* t, int k) {
  return ((Index)t->set * TF_BATCH + k / TF_STEPS) * TF_GROUPS + t->group;
}

// How many of the row's positions are left from the start of a pack. It may be negative.
TF_FN int left_at(const Thread* t, int k) {
  const int left = group_of(t, k) < (Index)t->p->groups ? t->left : 0;
  return left - k % TF_STEPS * TF_STEP_POSITIONS;
}

// Turns an element's number into its place in a vector, and back.
TF_FN int in_memory_order(int e) { return TF_BACKWARDS && TF_DEPTH > 1 ? TF_DEPTH - 1 - e : e; }

TF_FN bool exists(const Thread* t, int k, int e) { return e % TF_DEPTH < left_at(t, k); }

TF_FN TF_GLOBAL char* address(const Thread* t, Access a, TF_GLOBAL char* base, int k, int e) {
  Index rest = group_of(t, k);
  TF_UNROLL for (int axis = TF_RANK - 1; axis >= 0; --axis) {
    Index coordinate = axis > 0 ? rest % (Index)t->p->kept[axis] : rest;
    if (axis > 0) rest /= (Index)t->p->kept[axis];
    if (axis == TF_RANK - 1) coordinate = coordinate * TF_WIDTH + e / TF_DEPTH;
    base += (i64)coordinate * t->p->strides[a.operand].kept[axis];
  }
  base += t->first * a.position_step;
  return base + (k % TF_STEPS * TF_STEP_POSITIONS + e % TF_DEPTH) * a.position_step;
}

TF_FN bool is_tail(const Thread* t, int k) {
  return TF_HAS_TAIL && exists(t, k, 0) && !exists(t, k, TF_DEPTH - 1);
}

TF_FN void load_elements(const Thread* t, Access a, TF_GLOBAL char* base, int k, u32* words) {
  TF_UNROLL for (int place = 0; place < TF_PACK; ++place) {
    const int e = in_memory_order(place);
    u32 one[2];
    load_run(one, address(t, a, base, k, e), a.size, a.alignment, exists(t, k, e));
    put_bits(words, place * a.size, a.size, get_bits(one, 0, a.size));
  }
}

// Elements past a row's end get some state, which no element before them ever meets.
TF_FN void load_states(const Thread* t, TF_GLOBAL char* const* operands, State* states) {
  u32 words[TF_INPUTS][TF_PACKS][4];
  TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
    const Access a = access_of(t->p, i);
    TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
      if (a.has_vectors) {
        load_run(words[i][k], address(t, a, operands[i], k, in_memory_order(0)), TF_PACK * a.size,
                 TF_PACK * a.size, exists(t, k, TF_DEPTH - 1));
      } else {
        load_elements(t, a, operands[i], k, words[i][k]);
      }
    }
  }
  // The tail comes last, since a branch among the loads would make them wait for each other.
  TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
    TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
      const Access a = access_of(t->p, i);
      if (a.has_vectors && is_tail(t, k)) load_elements(t, a, operands[i], k, words[i][k]);
    }
  }
  TF_UNROLL for (int n = 0; n < TF_PACKS * TF_PACK; ++n) {
    u64 inputs[TF_INPUTS];
    TF_UNROLL for (int i = 0; i < TF_INPUTS; ++i) {
      const Access a = access_of(t->p, i);
      const u64 bits =
          get_bits(words[i][n / TF_PACK], in_memory_order(n % TF_PACK) * a.size, a.size);
      inputs[i] = a.swapped ? swap_bytes(bits, a.size) : bits;
    }
    states[n] = leaf(inputs);
  }
}

// `before` has the free fields that each row's states still lack.
TF_FN void store_results(const Thread* t, TF_GLOBAL char* base, const State* states,
                         const State* before) {
  const Access a = access_of(t->p, TF_INPUTS);
  TF_UNROLL for (int k = 0; k < TF_PACKS; ++k) {
    u32 words[4];
    TF_UNROLL for (int place = 0; place < TF_PACK; ++place) {
      const int e = in_memory_order(place);
      const State s = join(TF_FREE | TF_FAR, before[e / TF_DEPTH], states[k * TF_PACK + e]);
      put_bits(words, place * a.size, a.size, result(s));
    }
    if (a.has_vectors && exists(t, k, TF_DEPTH - 1)) {
      store_run(address(t, a, base, k, in_memory_order(0)), words, 0, TF_PACK * a.size,
                TF_PACK * a.size);
    }
    if (a.has_vectors && !is_tail(t, k)) continue;
    TF_UNROLL for (int e = 0; e < TF_PACK; ++e) {
      if (!exists(t, k, e)) continue;
      store_run(address(t, a, base, k, e), words, in_memory_order(e) * a.size, a.size, a.alignment);
    }
  }
}
