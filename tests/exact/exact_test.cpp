// What Python cannot reach of exact sums. tests/python/test_exact.py compares their bits with
// rational numbers.
#include "treefold/exact.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "core/hash.hpp"
#include "support/compare.hpp"
#include "support/coverage.hpp"
#include "support/devices.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/partial.hpp"
#include "treefold/reduce.hpp"
#include "treefold/windowed.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum Reduction;

/// Values of both signs with full significands, whose exponents run from `low` to `high`.
Tensor with_exponents(DType type, std::int64_t length, int low, int high) {
  std::mt19937_64 random(length + low);
  std::vector<Number> values;
  while (std::ssize(values) < length) {
    const auto significand = static_cast<Number>(static_cast<std::int64_t>(random()));
    values.push_back(std::ldexp(significand, low + static_cast<int>(random() % (high - low)) - 63));
  }
  return vector_of(type, values);
}

/// The state that scalar code reaches, which takes rows of a few terms.
std::vector<std::byte> state_by_scalar_code(Reduction op, const TensorView& x,
                                            const ReduceOptions& options) {
  std::vector<Partial> states;
  for (std::int64_t first = 0; first < x.size(); first += 15) {
    const std::int64_t length = std::min<std::int64_t>(15, x.size() - first);
    ReduceOptions own = options;
    if (own.other) own.other = own.other->slice(0, first, length);
    states.push_back(partial(op, x.slice(0, first, length), own));
  }
  return merge(states).to_bytes();
}

TEST(ExactKernels, KeepEveryBitOnEveryInstructionSet) {
  struct Case {
    DType type;
    int low;
    int high;
  };
  for (const auto [type, low, high] :
       {Case{Float32, 0, 1}, Case{Float32, -30, 30}, Case{Float32, -80, 80},
        Case{Float32, -149, 127}, Case{Float64, -1074, -1040}, Case{Float64, -30, 30},
        Case{Float64, 0, 120}, Case{Float64, 0, 180}, Case{Float64, 0, 230},
        Case{Float64, 940, 1000}, Case{Float64, 1022, 1023}, Case{Float64, -1074, 1023}}) {
    const Tensor x = with_exponents(type, 2048 + 301, low, high);
    const TensorView reversed = x.view().slice(0, 2048 + 300, 2048 + 301, -1);
    for (const Reduction op : {Sum, Dot}) {
      const ReduceOptions options{.exact = true,
                                  .other = op == Dot ? std::optional(reversed) : std::nullopt};
      const std::vector<std::byte> expected = state_by_scalar_code(op, x, options);
      for (const std::string& name : cpu::instruction_sets()) {
        const AsProcessor processor(name);
        EXPECT_EQ(partial(op, x, options).to_bytes(), expected)
            << name << ": " << to_string(op) << " from 2^" << low << " to 2^" << high;
      }
    }
  }
}

// Each term fills its slices and digits as far as any can.
TEST(ExactKernels, HaveRoomForTheGreatestSignificands) {
  for (int exponent = 0; exponent < 53; ++exponent) {
    for (const Number least : {Number{1}, std::ldexp(Number{1}, -900)}) {
      const Number full = std::ldexp(2 - Number{0x1p-52}, exponent);
      std::vector<Number> terms(2048, full);
      terms[0] = least;
      ExactSum total;
      total.add(vector_of(Float64, terms));
      total.add_product(-2047, static_cast<double>(full));
      EXPECT_EQ(total.sum(), least) << exponent;
    }
  }
}

TEST(ExactKernels, CountMoreThan2To32TermsInOneCall) {
  if (coverage() == Coverage::Smoke) GTEST_SKIP() << "too slow under a sanitizer";
  const Tensor row = vector_of(Float32, std::vector<Number>(2048, 2 - 0x1p-23));
  const TensorView x = row.view().broadcast_to({(1 << 21) + 1, 2048});
  ExactSum total;
  total.add(x);
  EXPECT_EQ(total.count(), x.size());
  EXPECT_EQ(total.sum(), static_cast<double>(x.size()) * (2 - 0x1p-23));
  EXPECT_EQ(total.mean(), 2 - 0x1p-23);
}

TEST(ExactSum, MixesTypesAndProducts) {
  ExactSum total;
  EXPECT_FALSE(std::signbit(total.sum()));
  EXPECT_TRUE(std::isnan(total.mean()));

  total.add(vector_of(Float32, {0x1p100, 1, NAN}), {.skip_nan = true});
  total.add(vector_of(Int64, {-0x1p62, 7}), {.where = vector_of(Bool, {1, 0})});
  total.add(from_numbers({Float64, {2, 1}}, {-0x1p1000, 0x1p962}),
            {.other = vector_of(Float64, {0x1p-900})});
  total.add(0x1p-53);
  EXPECT_EQ(total.sum(), 1);
  ExactSum more = total;
  more.add_product(0x1p-1074, 0x1p-1074);
  EXPECT_EQ(more.sum(), 1 + 0x1p-52);
  EXPECT_EQ(total.sum(), 1);

  more.merge(more);
  more.add(0x1p-23);
  more.add(0);
  EXPECT_EQ(more.count(), 16);
  EXPECT_EQ(more.sum<float>(), 2 + 0x1p-22F);
  EXPECT_EQ(more.mean<float>(), 0x1p-3F + 0x1p-26F);
  more.add(-INFINITY);
  EXPECT_EQ(more.sum(), -INFINITY);
}

TEST(ExactSum, TakesTensorsOfEveryDevice) {
  ExactSum total;
  for (const Device device : test_devices()) {
    total.add(place(vector_of(Float32, {0x1p100, 3, -0x1p100}), device));
  }
  EXPECT_EQ(total.mean(), 1);
}

TEST(ExactSum, CarriesAsTermsPileUp) {
  ExactSum total;
  const double full = 0x1.fffffffffffffp19;
  for (int i = 0; i < 1 << 13; ++i) total.add(-full);
  EXPECT_EQ(total.mean(), -full);
}

TEST(ExactSum, IsUnchangedByWhatItRefuses) {
  ExactSum total;
  total.add(3);
  for (int i = 0; i < 62; ++i) total.merge(total);
  using enum ErrorKind;
  const Tensor x = vector_of(Float32, {1, 2});
  EXPECT_TRUE(fails_with(InvalidArgument, "2^63 terms", [&] { total.merge(total); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "`axis`", [&] { total.add(x, {.axes = 0}); }));
  EXPECT_TRUE(fails_with(InvalidType, "`where` must be bool", [&] { total.add(x, {.where = x}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "address is null",
                         [&] { total.add(TensorView::contiguous(nullptr, Float32, {2})); }));
  EXPECT_EQ(total.sum(), 3 * 0x1p62);
}

TEST(ExactInWindows, GivesTheBitsOfTheWholeOnAnyAxesAndOrder) {
  const Dims shape{5, 13, 11};
  const Tensor mask = random_tensor({Bool, {13, 1}}, 2, Values::Ties);
  const Tensor other = random_tensor({Float32, {11}}, 3);
  for (const Storage& storage : {Storage{}, Storage{.order = {2, 0, 1}, .byte_swapped = true}}) {
    const Tensor x = store(random_tensor({Float32, shape}, 1, Values::Spiky), storage);
    for (const Axes& axes : {Axes{0, 1, 2}, Axes{0}, Axes{1, 2}, Axes{0, 2}, Axes::none()}) {
      for (const Reduction op : {Mean, Dot}) {
        ReduceOptions options{.axes = axes, .dtype = Float64, .where = mask, .exact = true};
        if (op == Dot) options.other = other;
        EXPECT_TRUE(same_bits(reduce(op, x, options), reduce_in_windows(op, x, options, {300})))
            << to_string(op) << " along " << to_string(*axes.list()) << to_string(storage);
      }
    }
  }
}

TEST(ExactBytes, AreAsDocumentedAndChecked) {
  const Tensor x = vector_of(Float32, {-0x1p32, -0.5, NAN});
  std::vector<std::byte> bytes = partial(Sum, x, {.skip_nan = true, .exact = true}).to_bytes();
  using State = std::array<std::uint32_t, 14>;
  State state{};
  std::byte* const stored = &bytes.at(bytes.size() - 8 - sizeof state);
  std::memcpy(state.data(), stored, sizeof state);
  EXPECT_EQ(state, (State{2, 0, 4, 0, 0, 0, 0, 1U << 31, 0, 1}));

  for (const State& forged : {State{4}, State{2, 1U << 31}, State{2, 0, 5}}) {
    std::memcpy(stored, forged.data(), sizeof forged);
    const auto sum = stable_hash({reinterpret_cast<const char*>(bytes.data()), bytes.size() - 8});
    std::memcpy(stored + sizeof forged, &sum, sizeof sum);
    EXPECT_TRUE(fails_with(ErrorKind::InvalidFormat, "not one of at most 3 terms",
                           [&] { Partial::from_bytes(bytes); }));
  }
}

}  // namespace
}  // namespace treefold::test
