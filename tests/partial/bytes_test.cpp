// The byte form of partial states.
#include <cstring>

#include "core/hash.hpp"
#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/partial.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using Bytes = std::vector<std::byte>;

template <typename T>
void put(Bytes& bytes, std::size_t offset, T value) {
  std::memcpy(&bytes.at(offset), &value, sizeof value);
}

Bytes with_right_checksum(Bytes bytes) {
  const std::size_t body = bytes.size() - 8;
  put(bytes, body, stable_hash({reinterpret_cast<const char*>(bytes.data()), body}));
  return bytes;
}

Bytes sample() {
  return partial(Reduction::Var, random_tensor({DType::Float32, {2, 6}}, 1), 1, {.axes = 1})
      .to_bytes();
}

testing::AssertionResult is_refused(const Bytes& bytes, std::string_view words) {
  return fails_with(ErrorKind::InvalidFormat, words, [&] { Partial::from_bytes(bytes); });
}

TEST(PartialBytes, AreAsDocumented) {
  Bytes expected(56 + 2 * 2 * 4 + 8);
  put(expected, 0, std::array{'T', 'F', 'P', 'S'});
  put<std::uint32_t>(expected, 4, 2);
  put(expected, 8, std::array<std::uint8_t, 5>{2, 3, 1, 0, 1});
  put<std::int64_t>(expected, 13, 1);
  put(expected, 21, std::array<char, 7>{1, 5, 'd', 't', 'y', 'p', 'e'});
  put<std::uint64_t>(expected, 28, 1);
  put(expected, 36, std::array<std::int64_t, 2>{3, 3});
  put(expected, 52, std::array<std::uint8_t, 4>{2, 0, 1, 1});
  put(expected, 56, std::array{1.0F, 0x1p-64F, 257.0F, 257 * 0x1p-64F});

  const Tensor piece = vector_of(DType::BFloat16, {1, 256, 1});
  EXPECT_EQ(partial(Reduction::Mean, piece, 3, {.dtype = DType::Float32}).to_bytes(),
            with_right_checksum(expected));
}

TEST(PartialBytes, CarryEveryKindOfState) {
  const Tensor x = random_tensor({DType::Float16, {3, 45}}, 2, Values::Moderate);
  for (const Reduction op : {Reduction::VarMean, Reduction::MinWithIndex, Reduction::Any,
                             Reduction::Dot, Reduction::LogSumExp}) {
    std::optional<Tensor> shift;
    if (op == Reduction::LogSumExp) shift = max(x, {.axes = 1});
    const auto options = [&](const TensorView& view) {
      return ReduceOptions{.axes = 1,
                           .other = op == Reduction::Dot ? std::optional(view) : std::nullopt};
    };
    std::vector<Partial> states;
    for (const auto& [offset, length] : {std::pair{0, 0}, {0, 19}, {19, 26}}) {
      const TensorView piece = x.view().slice(1, offset, length);
      const Bytes bytes = partial(op, piece, offset, options(piece), shift).to_bytes();
      states.push_back(Partial::from_bytes(bytes));
      EXPECT_EQ(states.back().to_bytes(), bytes);
    }
    EXPECT_TRUE(same_bits(reference::reduce(op, x, options(x)), merge(states).finalize(45)));
  }
}

TEST(PartialBytes, AreRefusedWhenCutOrDamaged) {
  const Bytes bytes = sample();
  for (std::size_t place = 0; place < bytes.size(); ++place) {
    EXPECT_TRUE(is_refused({bytes.begin(), bytes.begin() + place}, "cut short")) << place;
    Bytes damaged = bytes;
    damaged[place] ^= std::byte{0x10};
    EXPECT_TRUE(is_refused(damaged, "partial state")) << place;
  }
  Bytes later = bytes;
  put<std::uint32_t>(later, 4, 3);
  EXPECT_TRUE(is_refused(later, "format version 3"));

  Bytes longer = bytes;
  longer.resize(bytes.size() + 3);
  EXPECT_TRUE(is_refused(with_right_checksum(longer), "3 bytes too many"));
}

TEST(PartialBytes, AreCheckedBeyondTheChecksum) {
  const Bytes bytes = sample();
  for (std::size_t place = 8; place < 64; ++place) {
    for (const int value : {0, 1, 21, 22, 0x40, 0x7f, 0xff}) {
      Bytes forged = bytes;
      forged[place] = static_cast<std::byte>(value);
      forged = with_right_checksum(forged);
      try {
        EXPECT_EQ(Partial::from_bytes(forged).to_bytes(), forged) << place;
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::InvalidFormat) << place << ": " << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace treefold::test
