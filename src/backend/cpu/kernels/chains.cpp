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

/// The vector form of `tf_cast_f32_bf16`, before it drops the low half.
HWY_INLINE auto round_to_bfloat16(V x) {
  const Tag<u32> d;
  const auto bits = hn::BitCast(d, x);
  const auto is_odd = hn::TestBit(bits, hn::Set(d, 0x10000));
  const auto even = hn::Add(bits, hn::Set(d, 0x7fff));
  const auto rounded = hn::IfThenElse(is_odd, hn::Add(bits, hn::Set(d, 0x8000)), even);
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(x, x)), rounded, hn::Set(d, 0x7fc00000));
}

/// `count` vectors of the running value. Many at once hide the cost of choosing each link's code.
template <i64 count>
class Registers {
 public:
  HWY_INLINE void run(std::span<const Link> links, std::byte* const* lines, i64 first) {
    for (const Link& link : links) {
      std::byte* line = *lines++;
      switch (link.action) {
        case Action::Load: apply<Action::Load>(link.form, line, first); break;
        case Action::Add: apply<Action::Add>(link.form, line, first); break;
        case Action::Sub: apply<Action::Sub>(link.form, line, first); break;
        case Action::Mul: apply<Action::Mul>(link.form, line, first); break;
        case Action::Exp: exponentiate(); break;
        case Action::Store: return write(link.form, line, first);
      }
    }
  }

 private:
  template <Action action>
  static HWY_INLINE V operate(V value, V operand) {
    if constexpr (action == Action::Add) return hn::Add(value, operand);
    if constexpr (action == Action::Sub) return hn::Sub(value, operand);
    if constexpr (action == Action::Mul) return hn::Mul(value, operand);
    return operand;
  }

  template <Action action, DType type>
  HWY_INLINE void apply(const std::byte* line, i64 first) {
    TREEFOLD_UNROLL
    for (i64 k = 0; k < count; ++k) {
      const std::byte* data = line + (first + k * lanes) * size_of(type);
      v_[k] = operate<action>(v_[k], load_widened<type>(D(), data));
    }
  }

  template <Action action>
  HWY_INLINE void apply(Form form, const std::byte* line, i64 first) {
    if (form == Form::Scalar) {
      const V operand = load(D(), line);
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) v_[k] = operate<action>(v_[k], operand);
    } else if (form == Form::BFloat16) {
      apply<action, DType::BFloat16>(line, first);
    } else if (form == Form::Float16) {
      apply<action, DType::Float16>(line, first);
    } else {
      apply<action, DType::Float32>(line, first);
    }
  }

  HWY_INLINE void exponentiate() {
    TREEFOLD_UNROLL
    for (i64 k = 0; k < count; ++k) v_[k] = each_lane<tf_exp_non_positive_f32>(v_[k]);
  }

  HWY_INLINE void write(Form form, std::byte* line, i64 first) const {
    if (form == Form::BFloat16) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; k += 2) {
        const auto low = round_to_bfloat16(v_[k]);
        const auto high = round_to_bfloat16(v_[k + 1]);
#if HWY_TARGET == HWY_SCALAR
        put(line, first + k, static_cast<u16>(hn::GetLane(low) >> 16));
        put(line, first + k + 1, static_cast<u16>(hn::GetLane(high) >> 16));
#else
        const Tag<u16> d;
        store(line, first + k * lanes, hn::ConcatOdd(d, hn::BitCast(d, high), hn::BitCast(d, low)));
#endif
      }
    } else if (form == Form::Float16) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) store_halves(line, first + k * lanes, v_[k]);
    } else if (form == Form::Canonical) {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) store(line, first + k * lanes, canonical(v_[k]));
    } else {
      TREEFOLD_UNROLL
      for (i64 k = 0; k < count; ++k) store(line, first + k * lanes, v_[k]);
    }
  }

  std::array<V, count> v_{};
};

}  // namespace

HWY_FLATTEN void run_chain(std::span<const Link> links, const Strip* strips, Extent extent,
                           Prefetcher& prefetcher) {
  constexpr i64 many = 8;
  std::array<std::byte*, Link::most> lines;
  for (i64 line = 0; line < extent.lines; ++line) {
    for (std::size_t i = 0; i < links.size(); ++i) {
      lines[i] = strips[links[i].slot].data + line * strips[links[i].slot].line;
    }
    i64 first = 0;
    for (; first + many * lanes <= round_up(extent.width, chunk); first += many * lanes) {
      prefetcher.pace(many * lanes);
      Registers<many>().run(links, lines.data(), first);
    }
    for (; first < extent.width; first += 2 * lanes) {
      prefetcher.pace(2 * lanes);
      Registers<2>().run(links, lines.data(), first);
    }
  }
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
