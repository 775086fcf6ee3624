// Reductions of a tensor that arrives in pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold {

/// The unrounded state of a reduction over a range of the outermost reduced axis. Merging the
/// states of adjacent ranges gives the bits of the whole, wherever the cuts fall. With
/// `exact`, it is the state of any of the elements, and merges with any other.
///
/// A state never changes, and copies share it. It lives on the device that computed it.
///
/// On CUDA, `finalize`, `to_bytes` and `merge` queue their work on the stream that they are given,
/// after the work that made the state. Given none, they use the stream that the state was made
/// with, which must then still exist. A state may be dropped at any time, unless it was made during
/// a graph capture: that one is the graph's, is ready when the graph has run, and needs its stream.
class Partial {
 public:
  struct Impl;
  explicit Partial(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  Reduction op() const;
  bool is_exact() const;

  /// Where `finalize` puts its results: the device of the piece.
  Device device() const;

  /// The range covered, in indices of the outermost reduced axis. An exact state has an offset of
  /// 0, and its length counts the elements of one result, skipped ones too.
  std::int64_t offset() const;
  std::int64_t length() const;

  /// The results of `reduce` on the whole tensor. Throws `Mismatch` unless the range starts at 0
  /// and, if `length` is given, has that length.
  std::vector<Tensor> finalize(std::optional<std::int64_t> length = {},
                               std::optional<Stream> stream = {}) const;

  /// A versioned and checksummed form that is the same from every device.
  std::vector<std::byte> to_bytes(std::optional<Stream> stream = {}) const;

  /// Throws `InvalidFormat` if the bytes are cut, damaged or from a later version.
  static Partial from_bytes(std::span<const std::byte> bytes, Device device = {},
                            Stream stream = {});

  friend Partial merge(std::span<const Partial> states, std::optional<Stream> stream);

 private:
  std::shared_ptr<const Impl> impl_;
};

/// The state of `piece`, which starts at index `offset` of the whole tensor's outermost reduced
/// axis and spans all other axes. It may be empty. `options.where` and `options.other` are cut
/// like the piece.
///
/// It takes every op that needs one pass over the data, and `LogSumExp` when `shift` holds the
/// result of `Max` on the whole tensor. For `Matmul` the cut axis is k, and `offset` must be a
/// multiple of the block.
Partial partial(Reduction op, const TensorView& piece, std::int64_t offset,
                const ReduceOptions& options = {}, const std::optional<TensorView>& shift = {});

/// For `exact`, whose pieces may be cut in any way, and so need no offset.
inline Partial partial(Reduction op, const TensorView& piece, const ReduceOptions& options) {
  return partial(op, piece, 0, options);
}

/// Joins states, given in any order, on the device of the first. Throws `Mismatch` if their ranges
/// leave a gap or overlap, or if they differ in op, type, options or any other axis. Exact states
/// have no ranges, and their pieces may differ along every reduced axis.
Partial merge(std::span<const Partial> states, std::optional<Stream> stream = {});
inline Partial merge(std::initializer_list<Partial> states, std::optional<Stream> stream = {}) {
  return merge(std::span(states), stream);
}

}  // namespace treefold
