#include "treefold/audit.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "reference/reference.hpp"
#include "support/compare.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;

Number number_of(const Scalar& value) {
  return std::visit([](auto number) { return static_cast<Number>(number); }, value);
}

void expect_statistics_of(const Tensor& x, const Statistics& found) {
  const std::vector<Number> values = read_numbers(x);
  std::vector<Number> is_finite;
  is_finite.reserve(values.size());
  for (const Number value : values) is_finite.push_back(std::isfinite(value) ? 1 : 0);
  const Tensor mask = from_numbers({Bool, x.shape()}, is_finite);
  const auto expected = [&](Reduction op, std::optional<DType> type = {}) {
    return read_numbers(reference::reduce(op, x, {.dtype = type, .where = mask})[0])[0];
  };
  const auto same = [](Number a, Number b) { return a == b || (std::isnan(a) && std::isnan(b)); };

  EXPECT_EQ(found.nans, std::ranges::count_if(values, [](Number v) { return std::isnan(v); }));
  EXPECT_EQ(found.infinities,
            std::ranges::count_if(values, [](Number v) { return std::isinf(v); }));
  EXPECT_EQ(found.zeros, std::ranges::count(values, 0));
  const Statistics::Finite finite = found.finite.value();
  EXPECT_EQ(number_of(finite.min), expected(Reduction::Min));
  EXPECT_EQ(number_of(finite.max), expected(Reduction::Max));
  EXPECT_EQ(number_of(finite.absmax), expected(Reduction::AbsMax));
  EXPECT_PRED2(same, finite.mean, expected(Reduction::Mean, Float64));
  EXPECT_PRED2(same, finite.std, expected(Reduction::Std, Float64));
  EXPECT_PRED2(same, finite.norm, expected(Reduction::Norm, Float64));

  const std::int64_t bad = std::ranges::find(is_finite, 0) - is_finite.begin();
  const std::int64_t columns = x.shape()[1];
  EXPECT_EQ(found.first_bad, bad < std::ssize(values)
                                 ? std::optional(Dims{bad / columns, bad % columns})
                                 : std::nullopt);
}

TEST(Statistics, MatchTheReferenceInEveryTypeWindowAndLayout) {
  for (const DType type : all_dtypes) {
    for (const Values values : {Values::Mixed, Values::Special}) {
      const Tensor x = random_tensor({type, {37, 53}}, 7, values, 200);
      const Tensor turned = store(x, {.order = {1, 0}, .offset = 1, .byte_swapped = true});
      for (const std::int64_t bytes : {300, 4096, 1 << 20}) {
        SCOPED_TRACE(std::string(to_string(type)) + " in windows of " + std::to_string(bytes));
        expect_statistics_of(x, statistics(x, {.bytes = bytes}));
        expect_statistics_of(x, statistics(turned, {.bytes = bytes}));
      }
    }
  }
}

TEST(Statistics, MatchTheReferenceOnEveryInstructionSet) {
  for (const DType type : all_dtypes) {
    for (const Values values : {Values::Mixed, Values::Sparse, Values::Special}) {
      // One whole block of the kernel, and a ragged one.
      const Tensor x = random_tensor({type, {3, 1451}}, 3, values, 1500);
      const Statistics best = statistics(x);
      expect_statistics_of(x, best);
      for (const std::string& name : cpu::instruction_sets()) {
        const AsProcessor processor(name);
        EXPECT_EQ(statistics(x), best) << to_string(type) << " on " << name;
        EXPECT_EQ(statistics(x, {.bytes = 40}), best) << to_string(type) << " on " << name;
      }
    }
  }
}

TEST(Statistics, FindTheExtremesWhateverTheirSigns) {
  const auto extremes = [](const std::vector<Number>& values) {
    const Statistics::Finite found = statistics(vector_of(Float16, values)).finite.value();
    return fmt::format("{} {}", std::get<double>(found.min), std::get<double>(found.max));
  };
  EXPECT_EQ(extremes({2, 1, 3}), "1 3");
  EXPECT_EQ(extremes({-2, -1, -3}), "-3 -1");
  EXPECT_EQ(extremes({-2, 1, -3, 0.5}), "-3 1");
  EXPECT_EQ(extremes({0, -0.0}), "-0 0");
  EXPECT_EQ(extremes({-1, -0.0, INFINITY}), "-1 -0");
  EXPECT_EQ(extremes({-INFINITY, 0, NAN, 65504}), "0 65504");
}

TEST(Statistics, OfALargeTensorHaveTheBitsOfTheMoments) {
  for (const DType type : all_dtypes) {
    if (!is_float(type)) continue;
    const Tensor x = random_tensor({type, {70001}}, 2);
    const Tensor expected = reduce(Reduction::Std, x, {.dtype = Float64})[0];
    for (const std::string& name : cpu::instruction_sets()) {
      const AsProcessor processor(name);
      EXPECT_EQ(statistics(x).finite.value().std, *expected.data<double>())
          << to_string(type) << " on " << name;
    }
  }
}

// The shapes and windows lead to one band of rows and to several, to rows of one axis and of two,
// to windows that are gathered, and to both ways of sharing a window among threads.
TEST(Statistics, OfALargeTensorIgnoreItsLayout) {
  const std::vector<Dims> shapes{{401, 2111},   {3, 170001},     {170001, 3},        {130, 2048},
                                 {5, 53, 2111}, {81, 1, 83, 79}, Dims::filled(12, 3)};
  set_num_threads(3);
  for (std::uint64_t seed = 0; const Dims& shape : shapes) {
    Dims fortran = shape;
    std::iota(std::reverse_iterator(fortran.end()), std::reverse_iterator(fortran.begin()), 0);
    Dims steps = Dims::filled(shape.size(), 1);
    steps[0] = -1;
    steps[shape.size() - 1] = 2;
    constexpr std::array other_types{BFloat16, Float64, Int16};
    for (const DType type : {Float32, other_types[seed / 2 % 3]}) {
      const Values values = ++seed % 3 == 0 ? Values::Special : Values::Mixed;
      const Tensor x = random_tensor({type, shape}, seed, values, 20000);
      const Statistics expected = statistics(x);
      for (const Storage& storage :
           {Storage{.order = fortran}, Storage{.order = fortran, .steps = steps, .offset = 1},
            Storage{.byte_swapped = true}}) {
        const Tensor stored = store(x, storage);
        for (const std::int64_t bytes : {100'000, 700'000, 32 << 20}) {
          std::int64_t reported = 0;
          EXPECT_EQ(statistics(stored, {bytes, [&](std::int64_t more) { reported += more; }}),
                    expected)
              << to_string(type) << to_string(shape) << to_string(storage) << " in " << bytes;
          EXPECT_EQ(reported, x.view().spec().bytes());
        }
      }
    }
  }
  set_num_threads(0);
}

TEST(Statistics, OfALargeTensorAreAccurateWhateverTheWindow) {
  for (const Values values : {Values::Mixed, Values::NearOne, Values::Special}) {
    const Tensor x = random_tensor({Float32, {70001}}, 1, values, 9000);
    std::vector<Number> kept = read_numbers(x);
    std::erase_if(kept, [](Number value) { return !std::isfinite(value); });
    const Number mean = std::accumulate(kept.begin(), kept.end(), 0.0L) / kept.size();
    const Number norm = std::sqrt(std::inner_product(kept.begin(), kept.end(), kept.begin(), 0.0L));

    const Statistics found = statistics(x);
    EXPECT_NEAR(found.finite.value().mean, mean, 1e-15 * norm / std::sqrt(kept.size()));
    EXPECT_NEAR(found.finite.value().norm, norm, 1e-15 * norm);
    EXPECT_EQ(statistics(x, {.bytes = 5000}), found);
  }
}

TEST(Statistics, DoNotDependOnThreads) {
  const Tensor x = random_tensor({Float32, {300001}}, 1);
  set_num_threads(1);
  const Statistics alone = statistics(x);
  set_num_threads(3);
  EXPECT_EQ(statistics(x), alone);
  set_num_threads(0);
}

TEST(Statistics, NeedNoFiniteValue) {
  EXPECT_EQ(statistics(from_numbers({Float32, {0, 4}}, {})), Statistics{});
  EXPECT_EQ(statistics(from_numbers({Float16, {}}, {NAN})),
            (Statistics{.elements = 1, .nans = 1, .first_bad = Dims{}}));
}

TEST(Statistics, TotalLikeOneTensor) {
  const std::vector parts{statistics(vector_of(Int8, {-128, 0})),
                          statistics(vector_of(Float32, {NAN})),
                          statistics(vector_of(Float64, {1.5, 7, INFINITY}))};
  const Statistics total = total_of(parts);
  const Statistics::Finite whole = statistics(vector_of(Float64, {-128, 0, 1.5, 7})).finite.value();
  EXPECT_EQ(std::tuple(total.elements, total.nans, total.infinities, total.zeros),
            std::tuple(6, 1, 1, 1));
  const Statistics::Finite finite = total.finite.value();
  EXPECT_EQ(number_of(finite.min), -128);
  EXPECT_EQ(number_of(finite.max), 7);
  EXPECT_EQ(number_of(finite.absmax), 128);
  EXPECT_DOUBLE_EQ(finite.mean, whole.mean);
  EXPECT_DOUBLE_EQ(finite.std, whole.std);
  EXPECT_DOUBLE_EQ(finite.norm, whole.norm);
}

TEST(Difference, CountsStepsInEveryFloatType) {
  for (const DType type : all_dtypes) {
    if (!is_float(type)) continue;
    const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(type) - 1);
    const Tensor a = from_bits({type, {2, 2}}, {9, 0, 2, 9});
    const Tensor b = from_bits({type, {2, 2}}, {9, sign, sign | 3, 8});
    const auto gap = static_cast<double>(5 * reference::decode(type, 1));
    EXPECT_EQ(difference(a, b), (Difference{3, Dims{0, 1}, 0, gap, 5})) << to_string(type);
  }
}

TEST(Difference, SetsNansApart) {
  const Tensor a = from_bits({Float32, {4}}, {0x7fc00000, 0x7f800000, 0x7fc00000, 0x3f800000});
  const Tensor b = from_bits({Float32, {4}}, {0x7fc00000, 0x7f800000, 0x7fc00001, 0x7fc00000});
  EXPECT_EQ(difference(a, b), (Difference{2, Dims{2}, 2, 0.0, 0}));
  EXPECT_EQ(difference(a, a), Difference{});
}

TEST(Difference, IsExactForIntegers) {
  const Tensor least = vector_of(Int64, {-0x1p63L});
  const Tensor most = vector_of(Int64, {0x1p63L - 1});
  EXPECT_EQ(difference(least, most).max_abs, Scalar(~std::uint64_t{0}));
  EXPECT_EQ(difference(vector_of(Int8, {-128}), vector_of(Int8, {127})).max_ulp, 255U);
  EXPECT_EQ(difference(vector_of(Bool, {0, 1}), vector_of(Bool, {0, 0})).first, Dims{1});
}

TEST(Difference, IgnoresLayoutAndWindows) {
  const Tensor a = random_tensor({Float32, {9, 5, 21}}, 1, Values::Special);
  std::vector<std::uint64_t> bits = read_bits(a);
  const Storage turned{.order = {2, 1, 0}, .byte_swapped = true};
  EXPECT_EQ(difference(a, store(a, turned), {.bytes = 64}), Difference{});
  EXPECT_EQ(difference(a, store(a, {.byte_swapped = true})), Difference{});

  bits[4 * 105 + 2 * 21 + 20] ^= 1;
  bits.back() ^= 2;
  const Tensor b = from_bits(a.view().spec(), bits);
  const Difference whole = difference(a, b);
  EXPECT_EQ(whole.differing, 2);
  EXPECT_EQ(whole.first, (Dims{4, 2, 20}));
  EXPECT_EQ(difference(store(a, turned), b, {.bytes = 64}), whole);
  // In memory, the first to differ is now another element.
  bits[5 * 105] ^= 1;
  const Tensor c = from_bits(a.view().spec(), bits);
  for (const std::int64_t bytes : {64, 2048}) {
    EXPECT_EQ(difference(store(a, turned), store(c, turned), {.bytes = bytes}), difference(a, c));
  }
}

}  // namespace
}  // namespace treefold::test
