// Runs of float32 maps whose running value stays in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/chains.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

using D = Tag<f32>;
using V = hn::Vec<D>;
using Action = Link::Action;
using Form = Link::Form;
constexpr i64 lanes = lanes_of<D>;

/// Compilers turn this back into vector code, which saves writing `function` twice.
template <auto function>
HWY_INLINE V each_lane(V vector) {
  std::array<f32, lanes> values;
  hn::StoreU(vector, D(), values.data());
  TREEFOLD_KEEP_LOOP
  for (f32& value : values) value = function(value);
  return hn::LoadU(D(), values.data());
}

/// The vector form of `tf_cast_f32_bf16` for a canonical `x`, before it drops the low half.
HWY_INLINE auto round_to_bfloat16(V x) {
  const Tag<u32> d;
  const auto bits = hn::BitCast(d, x);
  const auto is_odd = hn::TestBit(bits, hn::Set(d, 0x10000));
  const auto even = hn::Add(bits, hn::Set(d, 0x7fff));
  return hn::IfThenElse(is_odd, hn::Add(bits, hn::Set(d, 0x8000)), even);
}

/// Where a link's operand is, and the bytes that one vector takes of it.
struct Cursor {
  std::byte* data;
  i64 step;
};

constexpr i64 step_of(Form form) {
  return form == Form::Scalar ? 0
                              : lanes * (form == Form::Float16 || form == Form::BFloat16 ? 2 : 4);
}

/// An exponential needs registers of its own.
constexpr i64 most_with_exp = 8;

/// `count` vectors of the running value. Many at once hide the cost of choosing each link's code.
template <i64 count>
class Registers {
 public:
  HWY_INLINE void run(std::span<const Link> links, Cursor* cursors, bool streaming) {
    for (const Link& link : links) {
      std::byte* line = cursors->data;
      cursors->data += count * cursors->step;
      ++cursors;
      switch (link.action) {
        case Action::Load: apply<Action::Load>(link.form, line); break;
        case Action::Add: apply<Action::Add>(link.form, line); break;
        case Action::Sub: apply<Action::Sub>(link.form, line); break;
        case Action::Mul: apply<Action::Mul>(link.form, line); break;
        case Action::Div: apply<Action::Div>(link.form, line); break;
        case Action::Exp:
          if constexpr (count <= most_with_exp) exponentiate();
          break;
        case Action::Store:
          if (link.form != Form::Float32) make_canonical();
          return streaming ? write<true>(link.form, line) : write<false>(link.form, line);
      }
    }
  }

 private:
  template <Action action>
  static HWY_INLINE V operate(V value, V operand) {
    if constexpr (action == Action::Add) return hn::Add(value, operand);
    if constexpr (action == Action::Sub) return hn::Sub(value, operand);
    if constexpr (action == Action::Mul) return hn::Mul(value, operand);
    if constexpr (action == Action::Div) return hn::Div(value, operand);
    return operand;
  }

  template <Action action, DType type>
  HWY_INLINE void apply(const std::byte* line) {
    TREEFOLD_UNROLL
    for (i64 k = 0; k < count; ++k) {
      const std::byte* data = line + k * lanes * size_of(type);
      v_[k] = operate<action>(v_[k], load_widened<type>(D(), data));
    }
  }

  template <Action action>
  HWY_INLINE void apply(Form form, const std::byte* line) {
    if (form == Form::Scalar) {
      const V operand = load(D(), line);
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) v_[k] = operate<action>(v_[k], operand);
    } else if (form == Form::BFloat16) {
      apply<action, DType::BFloat16>(line);
    } else if (form == Form::Float16) {
      apply<action, DType::Float16>(line);
    } else {
      apply<action, DType::Float32>(line);
    }
  }

  HWY_INLINE void exponentiate() {
    TREEFOLD_UNROLL
    for (i64 k = 0; k < count; ++k) v_[k] = each_lane<tf_exp_non_positive_f32>(v_[k]);
  }

  template <bool streaming, typename Vector>
  static HWY_INLINE void put_vector(std::byte* line, i64 index, Vector vector) {
    if constexpr (streaming && HWY_TARGET != HWY_SCALAR) {
      using Unsigned = hn::RebindToUnsigned<hn::DFromV<Vector>>;
      auto* to = reinterpret_cast<hn::TFromD<Unsigned>*>(line) + index;
      hn::Stream(hn::BitCast(Unsigned(), vector), Unsigned(), to);
    } else {
      store(line, index, vector);
    }
  }

  template <i64 first, i64 length>
  HWY_INLINE V sum() const {
    if constexpr (length == 1) {
      return v_[first];
    } else {
      return hn::Add(sum<first, length / 2>(), sum<first + length / 2, length / 2>());
    }
  }

  /// NaNs are rare, and a sum shows for less work whether there may be one.
  HWY_INLINE void make_canonical() {
    const V total = sum<0, count>();
    if (HWY_LIKELY(hn::AllTrue(D(), hn::Eq(total, total)))) return;
    TREEFOLD_UNROLL
    for (i64 k = 0; k < count; ++k) v_[k] = canonical(v_[k]);
  }

  template <bool streaming>
  HWY_INLINE void write(Form form, std::byte* line) const {
    if (form == Form::BFloat16) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; k += 2) {
        const auto low = round_to_bfloat16(v_[k]);
        const auto high = round_to_bfloat16(v_[k + 1]);
#if HWY_TARGET == HWY_SCALAR
        put(line, k, static_cast<u16>(hn::GetLane(low) >> 16));
        put(line, k + 1, static_cast<u16>(hn::GetLane(high) >> 16));
#else
        const Tag<u16> d;
        put_vector<streaming>(line, k * lanes,
                              hn::ConcatOdd(d, hn::BitCast(d, high), hn::BitCast(d, low)));
#endif
      }
    } else if (form == Form::Float16) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) put_vector<streaming>(line, k * lanes, to_halves(v_[k]));
    } else if (form == Form::Canonical) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) put_vector<streaming>(line, k * lanes, v_[k]);
    } else {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) store(line, k * lanes, v_[k]);
    }
  }

  std::array<V, count> v_;
};

/// Takes `count` vectors at a time from the `left` of a line, and returns how many remain.
template <i64 count>
HWY_INLINE i64 run_vectors(std::span<const Link> links, Cursor* cursors, bool streaming, i64 left,
                           Prefetcher& prefetcher) {
  for (; left >= count; left -= count) {
    prefetcher.pace(count * lanes);
    Registers<count>{}.run(links, cursors, streaming);
  }
  return left;
}

}  // namespace

HWY_FLATTEN void run_chain(std::span<const Link> links, const TileView* views, Extent extent,
                           Prefetcher& prefetcher) {
  const bool streaming = views[links.back().slot].streams;
  [[maybe_unused]] const bool has_exp = std::ranges::count(links, Action::Exp, &Link::action) > 0;
  std::array<Cursor, Link::most> cursors;
  for (std::size_t i = 0; i < links.size(); ++i) cursors[i].step = step_of(links[i].form);
  for (i64 line = 0; line < extent.lines; ++line) {
    for (std::size_t i = 0; i < links.size(); ++i) {
      cursors[i].data = views[links[i].slot].data + line * views[links[i].slot].line;
    }
    i64 left = round_up(extent.width, 2 * lanes) / lanes;
    if constexpr (HWY_TARGET == HWY_AVX3) {
      if (!has_exp)
        left = run_vectors<2 * most_with_exp>(links, cursors.data(), streaming, left, prefetcher);
    }
    left = run_vectors<most_with_exp>(links, cursors.data(), streaming, left, prefetcher);
    left = run_vectors<4>(links, cursors.data(), streaming, left, prefetcher);
    run_vectors<2>(links, cursors.data(), streaming, left, prefetcher);
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
