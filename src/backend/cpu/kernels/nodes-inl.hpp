// Vectors of subtrees, and what is done with them whatever their leaves were.
#if defined(TREEFOLD_NODES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_NODES_INL
#undef TREEFOLD_NODES_INL
#else
#define TREEFOLD_NODES_INL
#endif

#include "backend/cpu/kernels/target-inl.hpp"
#include "numerics/range.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// Which lanes of two vectors hold siblings. A *block* is 16 bytes of a vector. On x86, shuffles
/// within blocks and of whole blocks are the cheapest. The examples have two lanes to a block.
enum class Pairs : std::uint8_t {
  Lanes,         ///< [a b c d] [e f g h] gives [ab cd ef gh].
  WithinBlocks,  ///< [a b c d] [e f g h] gives [ab ef cd gh].
  Blocks,        ///< [a b c d] [e f g h] gives [ac bd eg fh].
};

/// The left siblings in two vectors of floats, or the right ones.
template <Pairs pairs, bool right, typename V>
HWY_INLINE V siblings(V first, V second) {
#if HWY_TARGET == HWY_SCALAR
  return right ? second : first;
#else
  const hn::DFromV<V> d;
  if constexpr (pairs == Pairs::WithinBlocks && sizeof(hn::TFromV<V>) == 8) {
    return right ? hn::InterleaveUpper(d, first, second) : hn::InterleaveLower(d, first, second);
#if HWY_TARGET == HWY_AVX2
  } else if constexpr (pairs == Pairs::WithinBlocks) {
    return V{_mm256_shuffle_ps(first.raw, second.raw, right ? 0xdd : 0x88)};
  } else if constexpr (pairs == Pairs::Blocks) {
    return right ? hn::ConcatUpperUpper(d, second, first) : hn::ConcatLowerLower(d, second, first);
#elif HWY_TARGET == HWY_AVX3
  } else if constexpr (pairs == Pairs::WithinBlocks) {
    return V{_mm512_shuffle_ps(first.raw, second.raw, right ? 0xdd : 0x88)};
  } else if constexpr (pairs == Pairs::Blocks) {
    const __m512 x = hn::BitCast(Tag<f32>(), first).raw;
    const __m512 y = hn::BitCast(Tag<f32>(), second).raw;
    return hn::BitCast(d, hn::Vec<Tag<f32> >{_mm512_shuffle_f32x4(x, y, right ? 0xdd : 0x88)});
#endif
  } else {
    static_assert(pairs == Pairs::Lanes);
    return right ? hn::ConcatOdd(d, second, first) : hn::ConcatEven(d, second, first);
  }
#endif
}

/// One subtree in each lane. `T` is the accumulator.
template <Tree tree, typename T>
struct Nodes {
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr bool counts = tree == Tree::MomentsOfNumbers;
  static constexpr bool moments = tree == Tree::Moments || counts;
  static constexpr int field_count = tree == Tree::Sum ? 1 : counts ? 3 : 2;

  /// The value or mean; the scalings of a product, or the squared deviations; and the count.
  std::array<V, field_count> fields;

  /// Subtrees of one element each.
  static HWY_INLINE Nodes leaves(V x) {
    if constexpr (counts) {
      const auto is_number = hn::Eq(x, x);
      return {hn::IfThenElseZero(is_number, x), hn::Zero(D()),
              hn::IfThenElseZero(is_number, constant(1))};
    } else if constexpr (field_count == 2) {
      return {x, hn::Zero(D())};
    } else {
      return {x};
    }
  }

  static HWY_INLINE Nodes read(const States& states, i64 row) {
    Nodes nodes;
    for (int i = 0; i < field_count; ++i) nodes.fields[i] = load(D(), states[i], row);
    return nodes;
  }

  HWY_INLINE void write(const States& states, i64 row) const {
    for (int i = 0; i < field_count; ++i) store(states[i], row, fields[i]);
  }

  static HWY_INLINE Nodes choose(hn::Mask<D> mask, Nodes yes, Nodes no) {
    for (int i = 0; i < field_count; ++i) {
      yes.fields[i] = hn::IfThenElse(mask, yes.fields[i], no.fields[i]);
    }
    return yes;
  }

  static HWY_INLINE T share_of(i64 left_count, i64 right_count) {
    if constexpr (sizeof(T) == 8) return tf_moments_share_f64(left_count, right_count);
    return tf_moments_share_f32(left_count, right_count);
  }

  static HWY_INLINE Nodes combine(Nodes a, Nodes b, T left_count, T share = 0.5) {
    return combine(a, b, hn::Set(D(), left_count * share), hn::Set(D(), share));
  }

  /// The vector form of `tf_add`, `tf_scaled_mul`, or `tf_moments_mean` and `tf_moments_squares`.
  /// `weight` is the left count times `share`. Nodes that have counts work out both themselves.
  static HWY_INLINE Nodes combine(Nodes a, Nodes b, V weight, V share) {
    if constexpr (counts) {
      return combine_counted(a, b);
    } else if constexpr (moments) {
      const V delta = hn::Sub(b.fields[0], a.fields[0]);
      return {fused(delta, share, a.fields[0]),
              fused(hn::Mul(delta, weight), delta, hn::Add(a.fields[1], b.fields[1]))};
    } else if constexpr (tree == Tree::Product) {
      return multiply(a.fields[0], b.fields[0], hn::Add(a.fields[1], b.fields[1]));
    } else {
      return {hn::Add(a.fields[0], b.fields[0])};
    }
  }

  /// An empty side leaves the other as it is.
  static HWY_INLINE Nodes combine_counted(Nodes a, Nodes b) {
    using Plain = Nodes<Tree::Moments, T>;
    const Plain left{a.fields[0], a.fields[1]};
    const Plain right{b.fields[0], b.fields[1]};
    const V count = hn::Add(a.fields[2], b.fields[2]);
    const V share = hn::Div(b.fields[2], count);
    Plain both = Plain::combine(left, right, hn::Mul(a.fields[2], share), share);
    both = Plain::choose(hn::Eq(a.fields[2], constant(0)), right, both);
    both = Plain::choose(hn::Eq(b.fields[2], constant(0)), left, both);
    return {both.fields[0], both.fields[1], count};
  }

  /// Combines the siblings in two vectors, which have `count` leaves each.
  template <Pairs pairs = Pairs::Lanes>
  static HWY_INLINE Nodes pair_up(Nodes first, Nodes second, T count) {
    return combine(side<pairs, false>(first, second), side<pairs, true>(first, second), count);
  }

  /// Whether a vector has several blocks. `lanes` vectors are then best folded `WithinBlocks` until
  /// a lane holds a whole block's subtree, and from there by `Blocks`.
  static constexpr bool has_blocks = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
  static constexpr i64 block_lanes = 16 / sizeof(T);

  static void merge(const States& left_states, const States& right_states,
                    const SubtreePair& pair) {
    const States left = left_states;
    const States right = right_states;
    const auto count = static_cast<T>(pair.left_length);
    const T share = share_of(pair.left_length, pair.right_length);
    for (i64 row = 0, rows = pair.rows; row < rows; row += lanes) {
      combine(read(left, row), read(right, row), count, share).write(left, row);
    }
  }

  /// How neighbouring lanes combine where the leaves may end in one of them.
  struct Pairing {
    V weight;
    V share;
    hn::Mask<D> is_paired;
  };

  /// For lines of `width` leaves, `per_lane` to a lane, that each have room for so many `pairs`.
  static HWY_INLINE Pairing pairing(i64 pairs, i64 width, i64 per_lane) {
    const hn::RebindToSigned<D> di;
    const auto pair = hn::And(hn::Iota(di, 0), hn::Set(di, pairs - 1));
    const V left = hn::Set(D(), static_cast<T>(per_lane));
    const V after_left = hn::Sub(hn::Set(D(), static_cast<T>(width - per_lane)),
                                 hn::Mul(hn::ConvertTo(D(), pair), hn::Add(left, left)));
    const V right = hn::Min(hn::Max(after_left, hn::Zero(D())), left);
    const V share = moments ? hn::Div(right, hn::Add(left, right)) : right;
    return {hn::Mul(left, share), share, hn::Gt(right, hn::Zero(D()))};
  }

  static HWY_INLINE Nodes pair_up(Nodes first, Nodes second, const Pairing& how) {
    const Nodes left = side<Pairs::Lanes, false>(first, second);
    const Nodes right = side<Pairs::Lanes, true>(first, second);
    return choose(how.is_paired, combine(left, right, how.weight, how.share), left);
  }

  /// Each of `lines` vectors of `in` holds a line of `width` leaves, `per_lane` to a lane, and any
  /// lanes beyond those hold anything. This pairs up the lanes of all the lines together, until
  /// `out` has one lane for each. It overwrites `in`.
  static HWY_NOINLINE void fold_lanes(States out, States in, i64 lines, i64 width, i64 per_lane) {
    if constexpr (lanes == 1) {
      for (i64 line = 0; line < lines; ++line) read(in, line).write(out, line);
    }
    for (i64 pairs = lanes / 2; pairs > 0; pairs /= 2, per_lane *= 2) {
      const Pairing how = pairing(pairs, width, per_lane);
      const States to = pairs == 1 ? out : in;
      for (i64 i = 0; i < lines; i += 2) {
        const Nodes second = read(in, std::min(i + 1, lines - 1) * lanes);
        pair_up(read(in, i * lanes), second, how).write(to, i / 2 * lanes);
      }
      lines = (lines + 1) / 2;
    }
  }

 private:
  static constexpr numerics::FloatRange range =
      numerics::range_of(sizeof(T) == 8 ? DType::Float64 : DType::Float32);

  static HWY_INLINE V constant(double value) { return hn::Set(D(), static_cast<T>(value)); }

#if HWY_TARGET == HWY_SCALAR
  /// Highway's `MulAdd` rounds twice here.
  static HWY_INLINE V fused(V a, V b, V c) {
    return hn::Set(D(), std::fma(hn::GetLane(a), hn::GetLane(b), hn::GetLane(c)));
  }
#else
  static HWY_INLINE V fused(V a, V b, V c) { return hn::MulAdd(a, b, c); }
#endif

  static HWY_INLINE Nodes multiply(V a, V b, V scalings) {
    const V plain = hn::Mul(a, b);
    const V size = hn::Abs(plain);
    const auto is_large = hn::Gt(size, constant(range.greatest));
    const auto is_small = hn::Le(size, constant(range.least_normal));
    if (HWY_LIKELY(hn::AllFalse(D(), hn::Or(is_large, is_small)))) return {plain, scalings};

    const auto is_exempt = [](V x) HWY_ATTR {
      return hn::Or(hn::Eq(x, constant(0)), hn::Eq(x, constant(1)));
    };
    const auto exempt = hn::Or(is_exempt(a), is_exempt(b));
    const auto down = hn::AndNot(exempt, is_large);
    const auto up = hn::AndNot(exempt, is_small);
    const V more = hn::IfThenElse(down, constant(1), hn::IfThenElseZero(up, constant(-1)));
    const V factor = hn::IfThenElse(down, constant(1 / range.step),
                                    hn::IfThenElse(up, constant(range.step), constant(1)));
    const V scaled = hn::Mul(hn::Mul(a, factor), hn::Mul(b, factor));
    return {hn::IfThenElse(hn::Eq(scaled, scaled), scaled, plain), hn::Add(scalings, more)};
  }

  template <Pairs pairs, bool right>
  static HWY_INLINE Nodes side(Nodes first, Nodes second) {
    for (int i = 0; i < field_count; ++i) {
      first.fields[i] = siblings<pairs, right>(first.fields[i], second.fields[i]);
    }
    return first;
  }
};

/// The subtrees of twice as many columns as `N` has lanes: the even ones, and the odd ones. That is
/// how bfloat16 widens without a shuffle.
template <typename N>
struct Twins {
  static constexpr i64 lanes = 2 * N::lanes;

  N even;
  N odd;

  static HWY_INLINE Twins combine(Twins a, Twins b, f32 left_count, f32 share = 0.5) {
    return {N::combine(a.even, b.even, left_count, share),
            N::combine(a.odd, b.odd, left_count, share)};
  }

  HWY_INLINE void write(const States& states, i64 row) const {
    for (int i = 0; i < N::field_count; ++i) {
      hn::StoreInterleaved2(even.fields[i], odd.fields[i], Tag<f32>(),
                            reinterpret_cast<f32*>(states[i]) + row);
    }
  }
};

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
