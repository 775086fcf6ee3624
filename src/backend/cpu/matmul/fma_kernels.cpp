// Chains of fused multiply-adds, and of wrapping ones for integers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/matmul/fma_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/target-inl.hpp"
#include "backend/cpu/matmul/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace treefold::cpu::HWY_NAMESPACE {
namespace {

/// Two vectors for each row fill what registers the operands leave free.
constexpr i64 register_rows = HWY_TARGET == HWY_SCALAR ? 1 : HWY_TARGET == HWY_AVX2 ? 6 : 8;
/// The terms between calls to the prefetcher.
constexpr i64 paced_depth = 32;

template <typename T>
HWY_INLINE T scalar_step(T a, T b, T c) {
  if constexpr (std::is_integral_v<T>) {
    return a * b + c;
  } else {
    return std::fma(a, b, c);
  }
}

template <typename V>
HWY_INLINE V step(V a, V b, V c) {
#if HWY_TARGET == HWY_SCALAR  // Highway's emulation rounds twice.
  return V(scalar_step(a.raw, b.raw, c.raw));
#else
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Add(hn::Mul(a, b), c);
  } else {
    return hn::MulAdd(a, b, c);
  }
#endif
}

/// A NaN becomes canonical, and -0 becomes +0.
template <typename V>
HWY_INLINE V as_result(V sum) {
  using T = hn::TFromV<V>;
  if constexpr (std::is_integral_v<T>) {
    return sum;
  } else {
    const hn::DFromV<V> d;
    return hn::IfThenElse(hn::Eq(sum, sum), hn::Add(sum, hn::Zero(d)),
                          hn::Set(d, std::numeric_limits<T>::quiet_NaN()));
  }
}

/// The sums of `rows` rows and two vectors of columns, held in registers.
template <typename D, i64 rows>
struct Sums {
  std::array<std::array<hn::Vec<D>, 2>, rows> vectors;

  HWY_INLINE Sums(Rows from, bool resumes) {
    TREEFOLD_UNROLL
    for (i64 i = 0; i < 2 * rows; ++i) {
      vectors[i / 2][i % 2] =
          resumes ? load(D(), from.row(i / 2), i % 2 * lanes_of<D>) : hn::Zero(D());
    }
  }

  HWY_INLINE void save(Rows to, bool finishes = false) const {
    TREEFOLD_UNROLL
    for (i64 i = 0; i < 2 * rows; ++i) {
      const auto sum = vectors[i / 2][i % 2];
      store(to.row(i / 2), i % 2 * lanes_of<D>, finishes ? as_result(sum) : sum);
    }
  }
};

template <typename T, i64 rows>
void multiply_panel(const Product& product, Rows to, Rows a, const std::byte* b,
                    Prefetcher& prefetcher) {
  using D = Tag<T>;
  const i64 depth = product.depth;
  const i64 b_stride = product.b.stride;
  Sums<D, rows> sums(to, product.resumes);
  // Chains resume from their sums, so the next call cannot start until it has them.
  for (i64 i = 0; i < rows && product.resumes; ++i) fetch_near(to.row(i), rows * to.stride);
  for (i64 first = 0; first < depth; first += paced_depth) {
    const i64 end = std::min(depth, first + paced_depth);
    prefetcher.pace(rows * (end - first));
#pragma GCC unroll 2
    for (i64 k = first; k < end; ++k, b += b_stride) {
      const auto left = load(D(), b);
      const auto right = load(D(), b, lanes_of<D>);
      TREEFOLD_UNROLL
      for (i64 i = 0; i < rows; ++i) {
        const auto factor = hn::Set(D(), get<T>(a.row(i), k));
        sums.vectors[i][0] = step(factor, left, sums.vectors[i][0]);
        sums.vectors[i][1] = step(factor, right, sums.vectors[i][1]);
      }
    }
  }
  product.finishes ? sums.save(to, true) : sums.save(to, false);
}

/// An outer product has nothing to keep in registers, so it goes along whole rows.
template <typename T>
void multiply_outer(const Product product) {
  const Tag<T> d;
  constexpr i64 lanes = lanes_of<Tag<T>>;
  for (i64 row = 0; row < product.rows; ++row) {
    const auto factor = hn::Set(d, get<T>(product.a.row(row)));
    for (i64 panel = 0; panel < product.panels; ++panel) {
      const std::byte* b = product.b.data + panel * product.panel_stride;
      for (const i64 i : {i64{0}, lanes}) {
        store(product.sums.row(row), 2 * panel * lanes + i,
              as_result(step(factor, load(d, b, i), hn::Zero(d))));
      }
    }
  }
}

template <typename T, std::size_t... less_one>
constexpr auto panel_kernels(std::index_sequence<less_one...> /*rows*/) {
  return std::array{multiply_panel<T, less_one + 1>...};
}

template <typename T, i64 most_rows>
void multiply(const Product& product, Prefetcher& prefetcher) {
  static constexpr auto kernels = panel_kernels<T>(std::make_index_sequence<most_rows>());
  constexpr i64 panel_bytes = 2 * lanes_of<Tag<T>> * bytes_of<T>;
  if (product.depth == 1 && !product.resumes) return multiply_outer<T>(product);
  for (i64 panel = 0; panel < product.panels; ++panel) {
    for (i64 row = 0; row < product.rows; row += most_rows) {
      kernels[std::min(most_rows, product.rows - row) - 1](
          product, {product.sums.row(row) + panel * panel_bytes, product.sums.stride},
          {product.a.row(row), product.a.stride}, product.b.data + panel * product.panel_stride,
          prefetcher);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Streams b from memory once, where it is dense along k, as the weights of a linear layer are.
template <typename T, i64 rows>
class Transposed {
 public:
  static void multiply(const Product& product) {
    const i64 columns = product.panels * 2 * lanes_of<Tag<T>>;
    const i64 depth = product.depth / side * side;
    const i64 lag = std::min(depth, 2 * cache_line / bytes_of<T>);
    for (i64 column = 0; column < columns; column += 2 * lanes) {
      const Rows to{product.sums.data + column * bytes_of<T>, product.sums.stride};
      const Rows b{product.b.row(column), product.b.stride};
      Sums<D, rows> sums(to, product.resumes);
      // The second vector runs some lines behind the first, and so in other sets of the cache.
      i64 k = 0;
      for (; k < lag; k += side) add_terms<0>(sums, product.a, b, k);
      for (; k < depth; k += side) {
        add_terms<0>(sums, product.a, b, k);
        add_terms<1>(sums, product.a, b, k - lag);
      }
      for (k -= lag; k < depth; k += side) add_terms<1>(sums, product.a, b, k);
      sums.save(to);
      for (; k < product.depth; ++k) add_term(to, product.a, b, k);
    }
  }

 private:
  /// The rows of b often share a set of the first-level cache, which has room for about 8 lines.
  using D = hn::CappedTag<T, 32 / sizeof(T)>;
  static constexpr i64 lanes = lanes_of<D>;
  static constexpr i64 side = 16 / bytes_of<T>;  ///< Shuffles are cheap within 16 bytes.

  /// Lane j of vector i is element `k + i` of row j.
  static HWY_INLINE std::array<hn::Vec<D>, side> load_transposed(Rows b, i64 k) {
    const D d;
    std::array<hn::Vec<D>, side> vectors;
    TREEFOLD_UNROLL
    for (i64 i = 0; i < side; ++i) {
      if constexpr (lanes == side) {
        vectors[i] = load(d, b.row(i), k);
      } else {
        const hn::Half<D> half;
        vectors[i] = hn::Combine(d, load(half, b.row(i + side), k), load(half, b.row(i), k));
      }
    }
    TREEFOLD_UNROLL
    for (i64 round = 1; round < side; round *= 2) {
      const auto old = vectors;
      TREEFOLD_UNROLL
      for (i64 i = 0; i < side / 2; ++i) {
        vectors[2 * i] = hn::InterleaveLower(d, old[i], old[i + side / 2]);
        vectors[2 * i + 1] = hn::InterleaveUpper(d, old[i], old[i + side / 2]);
      }
    }
    return vectors;
  }

  template <int half>
  static HWY_INLINE void add_terms(Sums<D, rows>& sums, Rows a, Rows b, i64 k) {
    b.data = b.row(half * lanes);
    const auto terms = load_transposed(b, k);
    TREEFOLD_UNROLL
    for (i64 i = 0; i < side * rows; ++i) {
      auto& sum = sums.vectors[i % rows][half];
      sum = step(hn::Set(D(), get<T>(a.row(i % rows), k + i / rows)), terms[i / rows], sum);
    }
  }

  static void add_term(Rows sums, Rows a, Rows b, i64 k) {
    TREEFOLD_KEEP_LOOP
    for (i64 i = 0; i < rows * 2 * lanes; ++i) {
      const i64 row = i % rows;
      const i64 j = i / rows;
      put(sums.row(row), j,
          scalar_step(get<T>(a.row(row), k), get<T>(b.row(j), k), get<T>(sums.row(row), j)));
    }
  }
};

template <typename T>
void multiply_transposed(const Product& product) {
  static constexpr std::array<void (*)(const Product&), MatmulKernels::most_streamed_rows> kernels{
      Transposed<T, 1>::multiply, Transposed<T, 2>::multiply, Transposed<T, 3>::multiply,
      Transposed<T, 4>::multiply};
  kernels[product.rows - 1](product);
}
#endif

template <typename T>
void join(std::byte* left, const std::byte* right, i64 count) {
  const Tag<T> d;
  for (i64 i = 0; i < count; i += lanes_of<Tag<T>>) {
    store(left, i, hn::Add(load(d, left, i), load(d, right, i)));
  }
}

template <typename T>
void finish(std::byte* to, const std::byte* sums, const std::byte* bias, i64 count,
            [[maybe_unused]] double vanishing) {
  const auto finish_at = [&](auto d, i64 i) HWY_ATTR {
    auto sum = load(d, sums, i);
    if (bias != nullptr) sum = hn::Add(sum, load(d, bias, i));
    if constexpr (!std::is_integral_v<T>) {
      sum = hn::IfThenZeroElse(hn::Le(hn::Abs(sum), hn::Set(d, static_cast<T>(vanishing))), sum);
    }
    store(to, i, as_result(sum));
  };
  i64 i = 0;
  for (; i + lanes_of<Tag<T>> <= count; i += lanes_of<Tag<T>>) finish_at(Tag<T>(), i);
  for (; i < count; ++i) finish_at(hn::CappedTag<T, 1>(), i);
}

template <typename T>
MatmulKernels kernels_for() {
  constexpr i64 rows = std::is_integral_v<T> ? 1 : register_rows;
  MatmulKernels kernels{.panel_width = 2 * lanes_of<Tag<T>>,
                        .rows = rows,
                        .multiply = multiply<T, rows>,
                        .join = join<T>,
                        .finish = finish<T>};
#if HWY_TARGET != HWY_SCALAR
  if constexpr (!std::is_integral_v<T>) kernels.multiply_transposed = multiply_transposed<T>;
#endif
  return kernels;
}

}  // namespace

MatmulKernels find_fma_kernels(DType accumulator) {
  if (!is_float(accumulator)) return kernels_for<u64>();
  return accumulator == DType::Float32 ? kernels_for<f32>() : kernels_for<f64>();
}

}  // namespace treefold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treefold::cpu {

MatmulKernels fma_kernels(const InstructionSet& isa, DType accumulator) {
  return TREEFOLD_CHOOSE(isa, find_fma_kernels)(accumulator);
}

}  // namespace treefold::cpu
#endif
