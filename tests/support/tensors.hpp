// Host tensors for tests, and their copies on devices.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reference/elements.hpp"
#include "treefold/options.hpp"
#include "treefold/tensor.hpp"

namespace treefold::test {

using reference::from_bits;
using reference::from_numbers;
using reference::Number;
using reference::read_bits;
using reference::read_numbers;

/// A tensor with one axis.
Tensor vector_of(DType type, const std::vector<Number>& values);

enum class Values : std::uint8_t {
  Mixed,     ///< Both signs and 20 binades, so that the order of a sum shows. Integers: any.
  Moderate,  ///< Within 4 of 0, so that many terms of a softmax count.
  NearOne,   ///< Of a size near 1, and odd for integers, so that a product lasts.
  Ties,      ///< -1, -0, +0 and 1.
  Sparse,    ///< Zeros of both signs, with a rare -1 or 1.
  Full,      ///< Like `Mixed`, with no zeros but rare ones.
  Special,   ///< Like `Mixed`, with rare NaNs, infinities, zeros, subnormals and limits.
  Tiny,      ///< Subnormals and the least normal values.
  Huge,      ///< Floats from an eighth of the greatest up to it.
  Spiky,     ///< Like `Mixed`, with rare huge values.
  Flat,      ///< 1.7, with a rare value just beside it.
};

/// The values that best show a mistake in `op`.
Values telling_values(Reduction op);

/// The same arguments give the same bits on every machine. "Rare" means one element in `rarity`.
/// A true bool is any byte but 0.
Tensor random_tensor(const TensorSpec& spec, std::uint64_t seed, Values values = Values::Mixed,
                     std::int64_t rarity = 16);

/// How a tensor lies in memory. The default is dense, row-major and aligned.
struct Storage {
  Dims order{};     ///< The axes from outermost to innermost; empty means 0, 1, 2...
  Dims steps{};     ///< For each axis: 1 dense, 2 sliced, -1 reversed, 0 broadcast. Empty means 1.
  int padding = 0;  ///< Bytes after each run of the innermost axis.
  int offset = 0;   ///< Bytes from an aligned address to the lowest element.
  bool byte_swapped = false;
};

/// The options that differ from the default, as " order=[1, 0] offset=4".
std::string to_string(const Storage& storage);

/// A view with the strides and byte order of `storage`, and no data.
TensorView lay_out(const TensorSpec& spec, const Storage& storage);

/// A host copy that is laid out as asked. The gaps are all ones, which is NaN in every float type.
/// Along a broadcast axis only the last values remain.
Tensor store(const TensorView& values, const Storage& storage);

/// A copy of a host view on `device`, with the same strides, byte order and alignment.
Tensor place(const TensorView& view, Device device);

/// A dense tensor of bytes that no result is likely to have, to show elements left unwritten.
Tensor poisoned(const TensorSpec& spec, Device device = {});
inline constexpr std::uint8_t poison = 0xa5;

}  // namespace treefold::test
