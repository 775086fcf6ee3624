// Folds that put a `Test` to each element: counts, and the *searches* behind `any` and `all`.
#if defined(TREEFOLD_TESTED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TREEFOLD_TESTED_INL
#undef TREEFOLD_TESTED_INL
#else
#define TREEFOLD_TESTED_INL
#endif

#include "backend/cpu/kernels/columns-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {

/// `T` is the unsigned integer of the element's size. A search for `all` looks for an element that
/// fails the test, and one for `any` for an element that passes.
template <typename T>
class Tested {
 public:
  static void count_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const Tested test(args.test);
    const auto [lines, width] = args.extent;
    const i64 lead = args.lead;
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      std::size_t found = 0;
      i64 done = 0;
      for (; done + step <= width; done += step) {
        prefetcher.pace(step);
        for (i64 i = 0; i < step; i += lanes) {
          found += hn::CountTrue(D(), test.passes(load_ahead(D(), data + done * size, i, lead)));
        }
      }
      prefetcher.pace(width - done);
      for (; done < width; done += lanes) {
        found += hn::CountTrue(
            D(), hn::And(test.passes(load_ahead(D(), data, done, lead)), inside(width - done)));
      }
      put<u64>(out[0], line, found);
    }
  }

  /// A range has too few lines to overflow a counter of the element's own size.
  static void count_across(const States& states, const FoldArgs& args, Prefetcher& prefetcher) {
    const Tested test(args.test);
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    std::byte* const out = states[0];
    for (i64 row = 0; row < width; row += lanes) {
      V counts = splat(0);
      const auto take = [&](const std::byte* at) HWY_ATTR {
        counts = hn::Sub(counts, hn::VecFromMask(D(), test.passes(load(D(), at))));
      };
      go_down(in.data + row * size, in.line, 0, lines, std::min(lanes, width - row), prefetcher,
              take);
      write<u64>(out, row, counts);
    }
  }

  template <bool all>
  static void search_along(const States& out, const FoldArgs& args, Prefetcher& prefetcher) {
    const Tested test(args.test, all);
    const auto [lines, width] = args.extent;
    const i64 lead = args.lead;
    for (i64 line = 0; line < lines; ++line) {
      const std::byte* data = args.in[0].data + line * args.in[0].line;
      const auto has_one_in = [&](V greatest, i64 count) HWY_ATTR {
        return !hn::AllFalse(D(), hn::And(hn::Gt(greatest, test.limit_), inside(count)));
      };
      // Where the answer comes at once, one cache line of each row is enough.
      bool found = has_one_in(test.key(data, 0), width);
      i64 done = 0;
      for (; !found && done + step <= width; done += step) {
        prefetcher.pace(step);
        V greatest = test.key(load_ahead(D(), data + done * size, 0, lead));
        TREEFOLD_UNROLL
        for (i64 i = lanes; i < step; i += lanes) {
          greatest = hn::Max(greatest, test.key(load_ahead(D(), data + done * size, i, lead)));
        }
        found = has_one_in(greatest, lanes);
      }
      if (!found) prefetcher.pace(width - done);
      for (; !found && done < width; done += lanes) {
        found = has_one_in(test.key(load_ahead(D(), data, done, lead)), width - done);
      }
      put(out[0], line, found != all);
    }
  }

  template <bool all>
  static void search_across(const States& states, const FoldArgs& args, Prefetcher& prefetcher) {
    const Tested test(args.test, all);
    const auto [lines, width] = args.extent;
    const TileView in = args.in[0];
    std::byte* const out = states[0];
    for (i64 row = 0; row < width; row += lanes) {
      const i64 columns = std::min(lanes, width - row);
      V greatest = hn::Max(test.key(in.data, row), test.key(in.data + (lines - 1) * in.line, row));
      if (hn::AllTrue(D(), hn::Gt(greatest, test.limit_))) {
        prefetcher.pace(lines * columns);
      } else {
        go_down(in.data + row * size, in.line, 1, lines - 1, columns, prefetcher,
                [&](const std::byte* at)
                    HWY_ATTR { greatest = hn::Max(greatest, test.key(at, 0)); });
      }
      const auto found = hn::Gt(greatest, test.limit_);
      write<u8>(out, row, hn::IfThenElse(found, splat(all ? 0 : 1), splat(all ? 1 : 0)));
    }
  }

 private:
  using I = std::make_signed_t<T>;
  using D = Tag<I>;
  using V = hn::Vec<D>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 size = bytes_of<T>;
  static constexpr i64 step = 8 * lanes;

  static HWY_INLINE V splat(i64 value) { return hn::Set(D(), static_cast<I>(value)); }
  static HWY_INLINE hn::Mask<D> inside(i64 left) { return hn::FirstN(D(), std::min(lanes, left)); }

  template <typename Field>
  static HWY_INLINE void write(std::byte* out, i64 row, V values) {
    std::array<T, lanes> array;
    hn::StoreU(values, D(), reinterpret_cast<I*>(array.data()));
    TREEFOLD_KEEP_LOOP
    for (i64 i = 0; i < lanes; ++i) put(out, row + i, static_cast<Field>(array[i]));
  }

  /// An element passes if its `key` exceeds `limit_` as a signed integer. Flipping the sign makes
  /// that comparison an unsigned one, and flipping the other bits instead reverses it.
  HWY_INLINE explicit Tested(const Test& test, bool negates = false) : keep_(splat(test.keep)) {
    const bool is_negated = test.is_negated != negates;
    const i64 flip = is_negated ? std::numeric_limits<I>::max() : std::numeric_limits<I>::min();
    flip_ = splat(flip);
    limit_ = splat((test.limit + (is_negated ? 1 : 0)) ^ flip);
  }

  HWY_INLINE V key(V bits) const { return hn::Xor(hn::And(bits, keep_), flip_); }
  HWY_INLINE V key(const std::byte* data, i64 index) const { return key(load(D(), data, index)); }

  HWY_INLINE hn::Mask<D> passes(V bits) const { return hn::Gt(key(bits), limit_); }

  V keep_;
  V flip_;
  V limit_;
};

template <bool all>
bool has_found_each(const States& states, i64 rows, const Ranking& /*ranking*/) {
  return std::memchr(states[0], all ? 1 : 0, rows) == nullptr;
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
