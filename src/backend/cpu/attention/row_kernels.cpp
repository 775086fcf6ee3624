// Mostly plain loops over the portable steps, which the compiler vectorises.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/attention/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/attention/kernels.hpp"
#include "backend/cpu/kernels/target-inl.hpp"
#include "numerics/attention.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

using attention::KeySpan;
using attention::QueryStatistics;
using attention::QuerySums;
using attention::RowKernels;
using attention::ScoreRow;

constexpr i64 sum_lanes = TF_ATTENTION_LANES;

#define TREEFOLD_STEPS(Name, kind, Accumulator)                  \
  struct Name {                                                  \
    using T = Accumulator;                                       \
    static constexpr T no_maximum = TF_NO_MAXIMUM_##kind;        \
    static constexpr auto score = tf_score_##kind;               \
    static constexpr auto weight = tf_weight_##kind;             \
    static constexpr auto join_lanes = tf_join_lanes_##kind;     \
    static constexpr auto join_segment = tf_join_segment_##kind; \
    static constexpr auto reciprocal = tf_reciprocal_##kind;     \
    static constexpr auto log_sum = tf_log_sum_##kind;           \
  }
TREEFOLD_STEPS(NarrowSteps, narrow, f32);
TREEFOLD_STEPS(Float32Steps, f32, f32);
TREEFOLD_STEPS(Float64Steps, f64, f64);
#undef TREEFOLD_STEPS

/// Sets element i of a row to `function(i)`, up to a whole packet.
template <typename Function>
HWY_INLINE void assign(std::byte* row, i64 count, Function function) {
  const i64 padded = round_up(count, packet);
  if (padded % packet != 0) __builtin_unreachable();  // The loop then needs no scalar tail.
  TREEFOLD_LANES_ARE_INDEPENDENT
  for (i64 i = 0; i < padded; ++i) put(row, i, function(i));
}

HWY_NOINLINE HWY_FLATTEN void round_to_16_bits(std::byte* x, i64 count, DType type) {
  if (type == DType::BFloat16) {
    assign(x, count,
           [=](i64 i) HWY_ATTR { return tf_cast_bf16_f32(tf_cast_f32_bf16(get<f32>(x, i))) + 0; });
  } else if (type == DType::Float16) {
    const Tag<f32> d;
    for (i64 i = 0; i < count; i += lanes_of<Tag<f32>>) {
      store(x, i, hn::Add(from_halves(to_halves(canonical(load(d, x, i)))), hn::Zero(d)));
    }
  }
}

/// An entry hides its key if it is at most `limit`.
template <typename Entry>
HWY_INLINE void extend_span(KeySpan& span, const std::byte* entries, Range keys, Entry limit) {
  const auto hides = [=](i64 i) HWY_ATTR { return get<Entry>(entries, i) <= limit; };
  std::conditional_t<sizeof(Entry) == 1, i16, i32> hidden = 0;
  i32 zeros = 0;
  for (i64 i = 0; i < keys.count; ++i) {
    hidden += hides(i) ? 1 : 0;
    if constexpr (std::is_floating_point_v<Entry>) zeros += get<Entry>(entries, i) == 0 ? 1 : 0;
  }
  if (hidden == keys.count) return;
  i64 first = 0;
  i64 end = keys.count;
  while (hides(first)) ++first;
  while (hides(end - 1)) --end;
  if (span.empty()) span.first = span.end = keys.first + first;
  span.has_holes |= span.end != keys.first + first || end - first != keys.count - hidden;
  span.has_bias |= std::is_floating_point_v<Entry> && hidden + zeros != keys.count;
  span.end = keys.first + end;
}

template <typename Steps>
class AttentionRows {
 public:
  static RowKernels kernels() {
    return {to_bias,  extend,     start,         weigh,  join,
            conclude, statistics, differentiate, finish, are_finite};
  }

 private:
  using T = typename Steps::T;
  using Lanes = std::array<T, sum_lanes>;
  static constexpr T hidden_score = -std::numeric_limits<T>::infinity();
  static constexpr T hidden_weight = -T{0};

  struct State {
    Lanes lanes{};
    T maximum = Steps::no_maximum;
    T total_maximum = Steps::no_maximum;
    T total_divisor = 0;
  };
  static_assert(sizeof(State) <= QuerySums::state_bytes);

  static State& state_of(const QuerySums& sums) {
    return *std::launder(reinterpret_cast<State*>(sums.state));
  }

  /// Rounds a row to `type`. A zero becomes +0, so that no visible pair looks hidden.
  static HWY_INLINE void narrow(std::byte* x, i64 count, [[maybe_unused]] DType type) {
    if constexpr (std::is_same_v<Steps, NarrowSteps>) round_to_16_bits(x, count, type);
  }

  static T hiding_limit(DType mask) {
    static_assert(TF_HIDING_bf16 == TF_HIDING_f32);
    if (mask == DType::Float16) return TF_HIDING_f16;
    return static_cast<T>(mask == DType::Float64 ? TF_HIDING_f64 : TF_HIDING_f32);
  }

  static HWY_FLATTEN void to_bias(std::byte* bias, const std::byte* entries, i64 count,
                                  DType mask) {
    if (mask == DType::Bool) {
      return assign(bias, count,
                    [=](i64 i) HWY_ATTR { return get<u8>(entries, i) != 0 ? 0 : hidden_score; });
    }
    const T limit = hiding_limit(mask);
    assign(bias, count, [=](i64 i) HWY_ATTR {
      const T entry = get<T>(entries, i);
      return entry <= limit ? hidden_score : entry;
    });
  }

  static HWY_FLATTEN void extend(KeySpan& span, const std::byte* entries, Range keys, DType mask) {
    if (mask == DType::Bool) return extend_span<u8>(span, entries, keys, 0);
    extend_span<T>(span, entries, keys, hiding_limit(mask));
  }

  /// Writes `value` for each hidden key, and for the rest of the last packet.
  static HWY_NOINLINE void overwrite_hidden(std::byte* to, const ScoreRow& row, T value) {
    const std::byte* const bias = row.bias;
    const auto first = static_cast<i32>(row.visible.first);
    const auto end = static_cast<i32>(row.visible.end());
    const auto padded = static_cast<i32>(round_up(row.count, packet));
    if (bias != nullptr) {
      assign(to, padded, [=](i64 i) HWY_ATTR {
        const T kept = get<T>(to, i);
        return get<T>(bias, i) == hidden_score ? value : kept;
      });
    }
    for (i32 i = 0; i < first; ++i) put(to, i, value);
    for (i32 i = end; i < padded; ++i) put(to, i, value);
  }

  static HWY_INLINE void hide(std::byte* to, const ScoreRow& row, T value) {
    const bool hides = row.bias != nullptr || row.visible.count != round_up(row.count, packet);
    if (hides) overwrite_hidden(to, row, value);
  }

  static HWY_INLINE void score(const ScoreRow& row) {
    std::byte* const x = row.products;
    const std::byte* const bias = row.bias;
    const auto factor = static_cast<T>(row.factor);
    if (bias == nullptr) {
      assign(x, row.count, [=](i64 i) HWY_ATTR { return Steps::score(get<T>(x, i), factor, 0); });
    } else {
      assign(x, row.count,
             [=](i64 i) HWY_ATTR { return Steps::score(get<T>(x, i), factor, get<T>(bias, i)); });
    }
    hide(x, row, hidden_score);
  }

  /// It may miss a NaN, whose weight spoils the result all the same.
  static HWY_INLINE T greatest(const std::byte* x, i64 count, T so_far) {
    const Tag<T> d;
    constexpr i64 lanes = lanes_of<Tag<T>>;
    auto left = hn::Set(d, so_far);
    auto right = left;
    for (i64 i = 0; i < count; i += 2 * lanes) {
      left = hn::Max(left, load(d, x, i));
      right = hn::Max(right, load(d, x, i + lanes));
    }
    return hn::GetLane(hn::MaxOfLanes(d, hn::Max(left, right)));
  }

  static HWY_INLINE void add_in_lanes(Lanes& sums, const std::byte* x, i64 count) {
    const hn::CappedTag<T, sum_lanes> d;
    for (i64 lane = 0; lane < sum_lanes; lane += lanes_of<decltype(d)>) {
      auto sum = hn::LoadU(d, &sums[lane]);
      for (i64 i = 0; i < count; i += sum_lanes) sum = hn::Add(sum, load(d, x, i + lane));
      hn::StoreU(sum, d, &sums[lane]);
    }
  }

  static void start(const QuerySums& sums) {
    new (sums.state) State;
    std::memset(sums.segment, 0, round_up(sums.columns, packet) * sizeof(T));
    std::memset(sums.total, 0, round_up(sums.columns, packet) * sizeof(T));
  }

  static HWY_FLATTEN void weigh(const ScoreRow& row, const QuerySums& sums) {
    State& state = state_of(sums);
    std::byte* const x = row.products;
    std::byte* const segment = sums.segment;
    score(row);
    const T top = greatest(x, row.count, state.maximum);
    // Otherwise the factor is 1, or the segment is still all zeros.
    if (top != state.maximum && Steps::join_lanes(state.lanes.data()) != 0) {
      const T factor = Steps::weight(state.maximum, top);
      for (T& lane : state.lanes) lane *= factor;
      assign(segment, sums.columns, [=](i64 i) HWY_ATTR { return get<T>(segment, i) * factor; });
    }
    state.maximum = top;
    assign(x, row.count, [=](i64 i) HWY_ATTR { return Steps::weight(get<T>(x, i), top); });
    add_in_lanes(state.lanes, x, row.count);
    narrow(x, row.count, row.narrowed_to);
    hide(x, row, hidden_weight);
  }

  static HWY_FLATTEN void join(const QuerySums& sums) {
    State& state = state_of(sums);
    std::byte* const segment = sums.segment;
    std::byte* const total = sums.total;
    const T top = std::max(state.total_maximum, state.maximum);
    const T of_total = Steps::weight(state.total_maximum, top);
    const T of_segment = Steps::weight(state.maximum, top);
    assign(total, sums.columns, [=](i64 i) HWY_ATTR {
      return Steps::join_segment(get<T>(total, i), of_total, get<T>(segment, i), of_segment);
    });
    std::memset(segment, 0, round_up(sums.columns, packet) * sizeof(T));
    const T divisor = Steps::join_segment(state.total_divisor, of_total,
                                          Steps::join_lanes(state.lanes.data()), of_segment);
    state = {.total_maximum = top, .total_divisor = divisor};
  }

  static HWY_INLINE T settled(T x) {
    return std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x + 0;
  }

  static HWY_FLATTEN double conclude(const QuerySums& sums, std::byte* log_sum) {
    const State& state = state_of(sums);
    put(log_sum, 0, settled(Steps::log_sum(state.total_maximum, state.total_divisor)));
    return Steps::reciprocal(state.total_divisor);
  }

  static HWY_FLATTEN QueryStatistics statistics(const std::byte* gradient, const std::byte* result,
                                                i64 count, const std::byte* log_sum) {
    Lanes lanes{};
    for (i64 i = 0; i < count; ++i) {
      lanes[i % sum_lanes] = std::fma(get<T>(gradient, i), get<T>(result, i), lanes[i % sum_lanes]);
    }
    return {get<T>(log_sum), Steps::join_lanes(lanes.data())};
  }

  static HWY_FLATTEN void differentiate(const ScoreRow& row, std::byte* gradients,
                                        QueryStatistics statistics) {
    std::byte* const x = row.products;
    const auto log_sum = static_cast<T>(statistics.log_sum);
    const auto delta = static_cast<T>(statistics.delta);
    score(row);
    assign(x, row.count, [=](i64 i) HWY_ATTR {
      const T weight = Steps::weight(get<T>(x, i), log_sum);
      put(gradients, i, weight * (get<T>(gradients, i) - delta) + 0);  // Never -0.
      return weight;
    });
    narrow(x, row.count, row.narrowed_to);
    narrow(gradients, row.count, row.narrowed_to);
    hide(x, row, hidden_weight);
    hide(gradients, row, hidden_weight);
  }

  static HWY_FLATTEN void finish(std::byte* row, i64 count, double factor, DType type) {
    const auto by = static_cast<T>(factor);
    assign(row, count, [=](i64 i) HWY_ATTR { return settled(get<T>(row, i) * by); });
    narrow(row, count, type);
  }

  static bool are_finite(const std::byte* elements, i64 count) {
    i32 finite = 0;
    for (i64 i = 0; i < count; ++i) {
      finite += std::abs(get<T>(elements, i)) <= std::numeric_limits<T>::max() ? 1 : 0;
    }
    return finite == count;
  }
};

}  // namespace

RowKernels find_row_kernels(DType type) {
  if (size_of(type) == 2) return AttentionRows<NarrowSteps>::kernels();
  return type == DType::Float32 ? AttentionRows<Float32Steps>::kernels()
                                : AttentionRows<Float64Steps>::kernels();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

attention::RowKernels attention::row_kernels(const InstructionSet& isa, DType type) {
  return TREEFOLD_CHOOSE(isa, find_row_kernels)(type);
}

}  // namespace treefold::cpu
#endif
