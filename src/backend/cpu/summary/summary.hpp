// All that `treefold::statistics` needs of a tensor, from one reading of it.
//
// A graph could say the same, but its folds would each read a tile again, and planning it takes
// longer than reading a small tensor. The results have the bits of those folds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "backend/cpu/kernels/prefetcher.hpp"
#include "core/integers.hpp"
#include "numerics/scalar.hpp"
#include "treefold/dtype.hpp"

namespace treefold::cpu {

/// What does not depend on the order of the elements.
struct Tally {
  /// The extremes of the finite elements, as *keys*: unsigned integers of the element's size that
  /// sort as the elements do, with -0 below +0.
  std::uint64_t least_key = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t greatest_key = 0;
  std::int64_t zeros = 0;
  std::int64_t nans = 0;
  /// The position of the first NaN or infinity.
  std::int64_t first_bad = std::numeric_limits<std::int64_t>::max();

  void add(const Tally& other);
};

/// The bits of the element that has this key.
std::uint64_t bits_of_key(DType type, std::uint64_t key);

/// The unrounded folds of the finite elements in one subtree of the canonical tree.
struct Subtree {
  double mean;  ///< This and the next two are the fields of `Combiner::Moments`.
  double deviations;
  std::int64_t count;
  double sum;  ///< This and the next mean nothing without `SummaryOptions::with_sums`.
  double squares;
};

[[gnu::always_inline]] inline Subtree combine(const Subtree& a, const Subtree& b) {
  if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
  const double share = a.count == b.count ? 0.5 : numerics::tf_moments_share_f64(a.count, b.count);
  return {numerics::tf_moments_mean_f64(a.mean, b.mean, share),
          numerics::tf_moments_squares_f64(a.mean, b.mean, a.deviations, b.deviations,
                                           static_cast<double>(a.count), share),
          a.count + b.count, a.sum + b.sum, a.squares + b.squares};
}

/// A growing range of positions, held as its maximal subtrees. If it holds
///
///   [3] [4 5 6 7] [8 9 10 11] [12 13]
///
/// and [14 15] arrives, that joins [12 13] and then [8 9 10 11], just as in the whole tree.
class SubtreeStack {
 public:
  /// It sets room aside for a range of `length`.
  SubtreeStack(std::int64_t start, std::int64_t length) : start_(start), end_(start) {
    subtrees_.reserve(ceil_log2(length) * 3 / 2);
  }

  static SubtreeStack another(std::int64_t start, std::int64_t length) { return {start, length}; }

  std::int64_t end() const { return end_; }

  /// Fetches what the next `push` will read and write.
  void prefetch() const {
    const auto top = reinterpret_cast<std::uintptr_t>(subtrees_.data() + subtrees_.size());
    for (int line = -4; line < 2; ++line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside any object.
      __builtin_prefetch(reinterpret_cast<const void*>(top + line * cache_line));
    }
  }

  /// Takes the subtree of the next `length` positions.
  [[gnu::always_inline]] void push(Subtree subtree, std::int64_t length) {
    std::int64_t first = end_;
    end_ += length;
    for (; (first & length) != 0 && first - length >= start_; first -= length, length *= 2) {
      subtree = combine(subtrees_.back(), subtree);
      subtrees_.pop_back();
    }
    subtrees_.push_back(subtree);
  }

  /// Takes a range that starts at `end()`.
  void append(const SubtreeStack& next);

  /// The root of the tree, for a range that starts at 0.
  Subtree root() const;

 private:
  std::int64_t start_;
  std::int64_t end_;
  std::vector<Subtree> subtrees_;
};

struct SummaryOptions {
  bool with_sums = false;
  /// With sums, `Subtree::sum` is of the elements times `sum_scale`, and with or without, the other
  /// fields are of the elements times `scale`.
  double scale = 1;
  double sum_scale = 1;
};

/// Adds `count` dense elements of any alignment, as the next positions of `stack`. It paces the
/// prefetcher by about `count`.
using SummaryKernel = void (*)(const std::byte* data, std::int64_t count,
                               const SummaryOptions& options, SubtreeStack& stack, Tally& tally,
                               Prefetcher& prefetcher);

SummaryKernel summary_kernel(DType type);

}  // namespace treefold::cpu
