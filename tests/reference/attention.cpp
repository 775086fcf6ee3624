#include "reference/attention.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <optional>

#include "reference/elementary.hpp"
#include "reference/matmul.hpp"
#include "reference/rows.hpp"

namespace treefold::reference {
namespace {

constexpr std::int64_t attention_lanes = 8;
constexpr std::int64_t attention_block = 128;
constexpr std::int64_t attention_segment = 512;

float sixteen_bit_weight(float t, float top) {
  if (std::isnan(top - t)) return NAN;
  const float x = std::clamp(top - t, 0.0F, 1.0F);
  const double n = std::nearbyint(-127.0 * x);
  const float r = std::fma(x, -127.0F, static_cast<float>(-n));
  float p = 0x1.bf3954p-5F;
  for (const float coefficient : {0x1.f00fe8p-3F, 0x1.630136p-1F, 1.0F}) {
    p = std::fma(p, r, coefficient);
  }
  return std::bit_cast<float>(std::bit_cast<std::int32_t>(p) + static_cast<int>(n) * (1 << 23));
}

/// A tensor as a list of rows along its last axis.
struct Vectors {
  explicit Vectors(const TensorView& view)
      : numbers(read_numbers(view)), length(view.shape.back()) {}
  Terms operator[](std::int64_t row) const { return Terms(numbers).subspan(row * length, length); }

  std::vector<Number> numbers;
  std::int64_t length;
};

/// Queries and keys are numbered through all batches and heads. `Float` is the accumulator.
template <typename Float>
class ScalarAttention {
 public:
  ScalarAttention(const TensorView& q, const ReduceOptions& options)
      : options_(options),
        type_(q.dtype),
        is_narrow_(size_of(type_) == 2),
        q_(q),
        k_(*options.other),
        v_(*options.values),
        query_shape_(q.shape),
        queries_(q.shape[2]),
        keys_(options.other->shape[2]),
        all_queries_(q.shape[0] * q.shape[1] * queries_),
        group_(q.shape[1] / std::max<std::int64_t>(options.other->shape[1], 1)),
        scale_(options.scale.value_or(1 / std::sqrt(std::max(1.0, 1.0 * q_.length)))),
        unit_(is_narrow_ ? static_cast<Float>(1 / (127 * std::numbers::ln2)) : 1) {
    if (options.mask) mask_.emplace(options.mask->broadcast_to(by_query({keys_})));
  }

  std::vector<Tensor> forward() const {
    std::vector<Number> results;
    std::vector<Number> log_sums;
    for (std::int64_t query = 0; query < all_queries_; ++query) {
      const Sums total = attend(query);
      const Float inverse = total.divisor == 0 ? 0 : 1 / total.divisor;
      for (const Float sum : total.columns) results.push_back(stored(sum * inverse));
      log_sums.push_back(total.divisor == 0 ? INFINITY
                                            : std::fma(log(total.divisor), unit_, total.maximum));
    }
    return {from_numbers({type_, by_query({v_.length})}, results),
            from_numbers({accumulator, by_query({})}, log_sums)};
  }

  std::vector<Tensor> backward() const {
    const Vectors g(*options_.gradient);
    const std::vector<Pair> pairs = differentiate();
    std::vector<Number> dq;
    for (std::int64_t query = 0; query < all_queries_; ++query) {
      Chains chains(*this, q_.length);
      for (std::int64_t key = first_visible(query); key < keys_; ++key) {
        chains.add(pairs[query * keys_ + key].ds, k_[key_of(query, key)]);
      }
      for (const Float sum : chains.end_group()) dq.push_back(stored(sum * Float(scale_)));
    }
    std::vector<Number> dk;
    std::vector<Number> dv;
    const Dims& shape = options_.other->shape;
    for (std::int64_t key = 0; key < shape[0] * shape[1] * keys_; ++key) {
      Chains of_key(*this, k_.length);
      Chains of_value(*this, v_.length);
      for (std::int64_t head = key / keys_ * group_; head < (key / keys_ + 1) * group_; ++head) {
        std::int64_t query = head * queries_;
        while (query < (head + 1) * queries_ && first_visible(query) == keys_) ++query;
        for (; query < (head + 1) * queries_; ++query) {
          of_key.add(pairs[query * keys_ + key % keys_].ds, q_[query]);
          of_value.add(pairs[query * keys_ + key % keys_].p, g[query]);
        }
        of_key.end_group();
        of_value.end_group();
      }
      for (const Float sum : of_key.end_group()) dk.push_back(stored(sum * Float(scale_)));
      for (const Float sum : of_value.end_group()) dv.push_back(stored(sum));
    }
    return {from_numbers({type_, query_shape_}, dq), from_numbers(options_.other->spec(), dk),
            from_numbers(options_.values->spec(), dv)};
  }

  Tensor mask_backward() const {
    std::vector<Number> gradients;
    for (const Pair& pair : differentiate()) gradients.push_back(pair.ds.value_or(0) + 0);
    return from_numbers({accumulator, by_query({keys_})}, gradients);
  }

 private:
  static constexpr DType accumulator = sizeof(Float) == 4 ? DType::Float32 : DType::Float64;

  struct Sums {
    Float maximum = std::numeric_limits<Float>::lowest();
    Float divisor = 0;
    std::vector<Float> columns;
  };

  /// A hidden pair has neither.
  struct Pair {
    std::optional<Float> p;
    std::optional<Float> ds;
  };

  /// One chain for each column, over terms that are a narrowed factor times a vector.
  class Chains {
   public:
    Chains(const ScalarAttention& owner, std::int64_t columns)
        : owner_(owner), sums_(columns), vectors_(columns) {}

    /// The terms of a hidden pair are 0.
    void add(std::optional<Float> factor, Terms vector) {
      factors_.push_back(factor ? round_to(owner_.type_, *factor) : 0);
      for (std::size_t d = 0; d < sums_.size(); ++d) vectors_[d].push_back(factor ? vector[d] : 0);
    }

    /// Takes in the terms so far. The next starts a group.
    std::vector<Float>& end_group() {
      for (std::size_t d = 0; d < sums_.size(); ++d) {
        sums_[d] = owner_.chain(sums_[d], factors_, vectors_[d]);
        vectors_[d].clear();
      }
      factors_.clear();
      return sums_;
    }

   private:
    const ScalarAttention& owner_;
    std::vector<Float> sums_;
    std::vector<Number> factors_;
    std::vector<std::vector<Number>> vectors_;
  };

  Dims by_query(const Dims& rest) const {
    Dims shape{query_shape_[0], query_shape_[1], queries_};
    for (const std::int64_t length : rest) shape.push_back(length);
    return shape;
  }

  std::int64_t key_of(std::int64_t query, std::int64_t key) const {
    return query / queries_ / group_ * keys_ + key;
  }

  Float chain(Float c, Terms a, Terms b) const {
    return continue_chain(c, a, b, type_, is_narrow_);
  }

  Float weight(Float t, Float top) const {
    return is_narrow_ ? sixteen_bit_weight(static_cast<float>(t), static_cast<float>(top))
                      : exp(t - top);
  }

  Number stored(Float x) const { return round_to(type_, x) + 0; }

  bool is_visible(std::int64_t query, std::int64_t key) const {
    if (options_.causal && key > query % queries_ + (keys_ - queries_)) return false;
    if (!mask_) return true;
    const Number entry = (*mask_)[query][key];
    switch (options_.mask->dtype) {
      case DType::Bool: return entry != 0;
      case DType::Float16: return !(entry <= -0x1p15);
      case DType::Float64: return !(entry <= -0x1p1023);
      default: return !(entry <= -0x1p127);
    }
  }

  /// The count of keys if there is none.
  std::int64_t first_visible(std::int64_t query) const {
    std::int64_t key = 0;
    while (key < keys_ && !is_visible(query, key)) ++key;
    return key;
  }

  std::optional<Float> score(std::int64_t query, std::int64_t key) const {
    if (!is_visible(query, key)) return std::nullopt;
    const bool has_bias = mask_ && options_.mask->dtype != DType::Bool;
    const Float bias = has_bias ? static_cast<Float>((*mask_)[query][key]) : 0;
    return std::fma(chain(0, q_[query], k_[key_of(query, key)]), static_cast<Float>(scale_ * unit_),
                    bias * unit_);
  }

  Sums sum_segment(std::int64_t query, std::int64_t first, std::int64_t end) const {
    Float m = std::numeric_limits<Float>::lowest();
    std::vector<Float> l(attention_lanes);
    Chains o(*this, v_.length);
    for (std::int64_t block = first; block < end; block += attention_block) {
      std::vector<std::optional<Float>> scores;
      Float top = m;
      for (std::int64_t key = block; key < std::min(end, block + attention_block); ++key) {
        top = std::max(top, scores.emplace_back(score(query, key)).value_or(top));
      }
      const Float f = weight(m, top);
      m = top;
      for (Float& lane : l) lane *= f;
      for (Float& sum : o.end_group()) sum *= f;
      for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
        const auto w = scores[i] ? std::optional(weight(*scores[i], top)) : std::nullopt;
        l[i % attention_lanes] += w.value_or(0);
        o.add(w, v_[key_of(query, block + i)]);
      }
    }
    return {m, tree(l, std::plus<>()), o.end_group()};
  }

  Sums attend(std::int64_t query) const {
    Sums total{.columns = std::vector<Float>(v_.length)};
    for (std::int64_t key = first_visible(query); key < keys_; key += attention_segment) {
      const Sums segment = sum_segment(query, key, std::min(keys_, key + attention_segment));
      const Float top = std::max(total.maximum, segment.maximum);
      const Float a = weight(total.maximum, top);
      const Float b = weight(segment.maximum, top);
      total.maximum = top;
      total.divisor = std::fma(segment.divisor, b, total.divisor * a);
      for (std::int64_t d = 0; d < v_.length; ++d) {
        total.columns[d] = std::fma(segment.columns[d], b, total.columns[d] * a);
      }
    }
    return total;
  }

  /// For every query and each of its keys.
  std::vector<Pair> differentiate() const {
    const Vectors g(*options_.gradient);
    const Vectors r(*options_.result);
    const std::vector<Number> log_sums = read_numbers(*options_.statistics);
    std::vector<Pair> pairs;
    for (std::int64_t query = 0; query < all_queries_; ++query) {
      std::vector<Float> lanes(attention_lanes);
      for (std::int64_t d = 0; d < v_.length; ++d) {
        Float& lane = lanes[d % attention_lanes];
        lane = std::fma(static_cast<Float>(g[query][d]), static_cast<Float>(r[query][d]), lane);
      }
      const Float delta = tree(lanes, std::plus<>());
      for (std::int64_t key = 0; key < keys_; ++key) {
        Pair& pair = pairs.emplace_back();
        const std::optional<Float> t = score(query, key);
        if (!t) continue;
        pair.p = weight(*t, static_cast<Float>(log_sums[query]));
        pair.ds = *pair.p * (chain(0, g[query], v_[key_of(query, key)]) - delta);
      }
    }
    return pairs;
  }

  const ReduceOptions& options_;
  DType type_;
  bool is_narrow_;
  Vectors q_;
  Vectors k_;
  Vectors v_;
  std::optional<Vectors> mask_;
  Dims query_shape_;
  std::int64_t queries_;  ///< Of one head, as is `keys_`.
  std::int64_t keys_;
  std::int64_t all_queries_;
  std::int64_t group_;
  double scale_;
  Float unit_;
};

template <typename Float>
std::vector<Tensor> attention_in(Reduction op, const TensorView& q, const ReduceOptions& options) {
  const ScalarAttention<Float> call(q, options);
  if (op == Reduction::AttentionBackward) return call.backward();
  if (op == Reduction::AttentionMaskBackward) return {call.mask_backward()};
  std::vector<Tensor> results = call.forward();
  if (op == Reduction::Attention) results.pop_back();
  return results;
}

}  // namespace

std::vector<Tensor> attention(Reduction op, const TensorView& q, const ReduceOptions& options) {
  return q.dtype == DType::Float64 ? attention_in<double>(op, q, options)
                                   : attention_in<float>(op, q, options);
}

}  // namespace treefold::reference
