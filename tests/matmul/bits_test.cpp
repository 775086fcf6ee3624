// Compares every device, and every instruction set of the CPU, with the scalar reference.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "reference/matmul.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/plan.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;

/// Each new kind of product costs a GPU a compilation, so the long lists are for the CPU.
enum class On : std::uint8_t { Cpu, EveryDevice };

void expect_reference_bits(const TensorView& a, const TensorView& b, ReduceOptions options, On on) {
  SCOPED_TRACE(fmt::format("{} {} strides {} times {} strides {}, block {}", to_string(a.dtype),
                           to_string(a.shape), to_string(a.byte_strides), to_string(b.shape),
                           to_string(b.byte_strides), options.block.value_or(0)));
  const Tensor expected = reference::matmul(a, b, options);
  for (const std::string& name : cpu::instruction_sets()) {
    const AsProcessor processor(name);
    EXPECT_TRUE(same_bits(expected, matmul(a, b, options))) << name;
  }
  const std::optional<TensorView> host_bias = options.bias;
  for (const Device device : test_devices()) {
    if (device.kind == DeviceKind::Cpu || on == On::Cpu) continue;
    const Tensor bias = host_bias ? place(*host_bias, device) : Tensor();
    if (host_bias) options.bias = bias;
    EXPECT_TRUE(same_bits(expected, matmul(place(a, device), place(b, device), options)))
        << to_string(device);
  }
}

/// Values of both signs with exponents from `low` to `high`, of which one in `holes` is zero.
Tensor spread(const TensorSpec& spec, int seed, int low, int high, int holes = 5) {
  std::mt19937_64 random(seed);
  std::vector<Number> values(element_count(spec.shape));
  for (Number& value : values) {
    const int exponent = low + static_cast<int>(random() % (high - low + 1));
    value = std::ldexp(1 + static_cast<double>(random() >> 12) * 0x1p-52, exponent);
    value *= (random() % holes == 0 ? 0.0 : 1.0) * (random() % 2 == 0 ? 1 : -1);
  }
  return from_numbers(spec, values);
}

Tensor filled(const TensorSpec& spec, Number value) {
  return from_numbers(spec, std::vector(element_count(spec.shape), value));
}

Number only_result(const std::vector<Number>& a, const std::vector<Number>& b, DType type,
                   const ReduceOptions& options) {
  expect_reference_bits(vector_of(type, a), vector_of(type, b), options, On::Cpu);
  return read_numbers(matmul(vector_of(type, a), vector_of(type, b), options)).at(0);
}

TEST(MatmulBits, KnownAnswers) {
  const std::vector<Number> ones(4, 1);
  const std::vector<Number> terms{0x1p24, 1, 1, 1};
  EXPECT_EQ(only_result(terms, ones, Float32, {}), 0x1p24);
  EXPECT_EQ(only_result(terms, ones, Float32, {.block = 2}), 0x1p24 + 2);
  EXPECT_EQ(only_result({-1, 1 + 0x1p-12}, {1, 1 + 0x1p-12}, Float32, {}), 0x1p-11 + 0x1p-24);

  // A group keeps 25 bits below its top, and cuts its sum rather than rounding it.
  const ReduceOptions wide{.dtype = Float32};
  EXPECT_EQ(only_result({1, -1, 0x1p-25, 0x1p-26}, ones, BFloat16, wide), 0x1p-25);
  EXPECT_EQ(only_result({1, 0x1p-24, 0x1p-25, 0}, ones, BFloat16, wide), 1);
  EXPECT_EQ(only_result({1, -1, 0x1p-25, 0x1p-26}, ones, BFloat16,
                        {.dtype = Float32, .accumulate = Float32}),
            0x3p-26);
  EXPECT_FALSE(std::signbit(only_result({-0x1p-14}, {0x1p-14}, Float16, {})));
}

TEST(MatmulBits, FloatsOverTheirWholeRange) {
  for (const auto& [type, least, most] : {std::tuple{BFloat16, -134, 127},
                                          {Float16, -25, 15},
                                          {Float32, -150, 127},
                                          {Float64, -1075, 1023}}) {
    const TensorSpec a{type, {5, 77}};
    const TensorSpec b{type, {77, 35}};
    const ReduceOptions options{.dtype = type == Float64 ? Float64 : Float32};
    const auto check = [&](const Tensor& x, const Tensor& y) {
      expect_reference_bits(x, y, options, On::EveryDevice);
    };
    for (const int centre : {0, least / 2 - 6, least / 2, least / 2 + 13, most / 2 - 3, most / 2}) {
      check(spread(a, 1, centre - 3, centre + 2), spread(b, 2, centre - 3, centre + 2));
      check(spread(a, 3, centre - 9, centre, 2), spread(b, 4, centre - 9, centre, 2));
    }
    check(spread(a, 5, least, least + 12), spread(b, 6, most - 12, most));
    check(spread(a, 7, least, most), spread(b, 8, least, 0, 2));
    check(random_tensor(a, 9, Values::Special, 200), random_tensor(b, 10, Values::Special, 200));
    check(random_tensor(a, 11, Values::Sparse, 4), random_tensor(b, 12, Values::Special, 40));
    check(random_tensor(a, 13, Values::Ties), random_tensor(b, 14, Values::Ties));
  }
}

TEST(MatmulBits, AGroupsSumMayPass31Bits) {
  for (const auto& [type, almost_two] : {std::pair{BFloat16, 2 - 0x1p-7}, {Float16, 2 - 0x1p-10}}) {
    for (const Number sign : {1, -1}) {
      std::vector<Number> row(77, sign * almost_two);
      std::fill(row.begin(), row.begin() + 16, sign / 17);
      expect_reference_bits(from_numbers({type, {1, 77}}, row).view().broadcast_to({5, 77}),
                            filled({type, {77, 35}}, almost_two), {.dtype = Float32},
                            On::EveryDevice);
    }
  }
}

TEST(MatmulBits, BlocksJoinByTheTree) {
  for (const auto& [type, unit] : {std::pair{Float32, 3}, {BFloat16, 16}}) {
    for (int chains = 1; chains <= 13; ++chains) {
      const std::int64_t k = std::int64_t{chains} * unit - chains % 2;
      const Tensor bias = random_tensor({type, {19}}, 3);
      expect_reference_bits(random_tensor({type, {7, k}}, 1), random_tensor({type, {k, 19}}, 2),
                            {.dtype = Float32, .bias = bias, .block = unit},
                            chains == 7 || chains == 13 ? On::EveryDevice : On::Cpu);
    }
  }
}

TEST(MatmulBits, FewTerms) {
  for (const DType type : {Float32, Float16}) {
    for (const std::int64_t k : {1, 2, 15}) {
      for (const std::int64_t n : {37, 64}) {
        expect_reference_bits(random_tensor({type, {27, k}}, 1, Values::Special),
                              random_tensor({type, {k, n}}, 2, Values::Special), {}, On::Cpu);
      }
    }
  }
  for (const int low : {-9, -75}) {
    expect_reference_bits(spread({BFloat16, {9, 1}}, 3, low, low + 12),
                          spread({BFloat16, {1, 37}}, 4, low, low + 12), {.dtype = Float32},
                          On::Cpu);
  }
}

TEST(MatmulBits, ThreadsSplitALongK) {
  for (const auto& [type, m, n] :
       {std::tuple{Float32, 3, 70}, {Float64, 9, 3}, {BFloat16, 9, 33}}) {
    const Tensor a = random_tensor({type, {2, m, 9001}}, 1);
    const Tensor b = random_tensor({type, {2, 9001, n}}, 2);
    const Tensor bias = random_tensor({type, {m, n}}, 3);
    ReduceOptions options{.other = b, .bias = bias, .block = 272, .threads = 1};
    const Tensor alone = reduce(Reduction::Matmul, a, options)[0];
    options.threads = 16;
    const std::string schedule = prepare(Reduction::Matmul, a, options).explain().schedule;
    EXPECT_NE(schedule.find("splits"), std::string::npos) << schedule;
    EXPECT_TRUE(same_bits(alone, reduce(Reduction::Matmul, a, options)[0])) << schedule;
  }
}

TEST(MatmulBits, DefaultBlocks) {
  for (const auto& [type, k] : {std::pair{Float32, 3100}, {Float64, 1025}, {Float16, 33000}}) {
    expect_reference_bits(spread({type, {2, k}}, 1, -3, 0), spread({type, {k, 3}}, 2, -3, 0),
                          {.dtype = type == Float64 ? Float64 : Float32}, On::EveryDevice);
  }
}

TEST(MatmulBits, EveryTypeAndResult) {
  for (const DType type : all_dtypes) {
    const Tensor a = random_tensor({type, {3, 21}}, 1);
    const Tensor b = random_tensor({type, {21, 18}}, 2);
    const Tensor bias = random_tensor({type == Bool ? Int8 : type, {3, 1}}, 3);
    const On on = type == Int8 || type == Float16 ? On::EveryDevice : On::Cpu;
    expect_reference_bits(a, b, {.bias = bias}, on);
    expect_reference_bits(a, b, {.dtype = Float64}, On::Cpu);
    expect_reference_bits(a, b, {.dtype = BFloat16, .accumulate = Float64}, on);
    expect_reference_bits(a, b, {.dtype = is_float(type) ? Float16 : Int16}, On::Cpu);
    if (is_float(type) && type != Float64) expect_reference_bits(a, b, {.accumulate = Float32}, on);
  }
}

TEST(MatmulBits, ShapesAsInNumPy) {
  for (const auto& [a, b] : std::vector<std::pair<Dims, Dims>>{{{5}, {5}},
                                                               {{5}, {2, 5, 3}},
                                                               {{2, 40, 5}, {5}},
                                                               {{2, 3, 4, 5}, {5, 3}},
                                                               {{2, 1, 4, 5}, {3, 5, 2}},
                                                               {{2, 3, 1, 5}, {2, 3, 5, 1}},
                                                               {{4, 0}, {0, 3}},
                                                               {{0, 5}, {5, 3}},
                                                               {{0, 4, 5}, {5, 3}}}) {
    const Tensor bias = random_tensor({Float32, {}}, 3);
    expect_reference_bits(random_tensor({Float32, a}, 1), random_tensor({Float32, b}, 2),
                          {.bias = bias}, On::EveryDevice);
  }
}

TEST(MatmulBits, AnyLayout) {
  const std::vector<Storage> storages{{},
                                      {.order = {0, 2, 1}},
                                      {.order = {2, 1, 0}, .steps = {1, -1, 2}},
                                      {.padding = 3, .offset = 1},
                                      {.order = {0, 2, 1}, .padding = 1, .offset = 3},
                                      {.steps = {0, 1, 0}},
                                      {.byte_swapped = true}};
  for (const DType type : {Float32, Float64, BFloat16}) {
    for (const std::int64_t m : {1, 3, 29}) {
      const Tensor a = random_tensor({type, {2, m, 39}}, 1);
      const Tensor b = random_tensor({type, {2, 39, 34}}, 2);
      const Tensor bias = random_tensor({type, {2, m, 34}}, 3);
      for (std::size_t i = 0; i < storages.size(); ++i) {
        const Tensor moved = store(bias, storages[(i + 2) % storages.size()]);
        expect_reference_bits(store(a, storages[(i + m) % storages.size()]), store(b, storages[i]),
                              {.bias = moved},
                              m == 3 && type == BFloat16 ? On::EveryDevice : On::Cpu);
      }
    }
  }
}

// The reference is slow, so it checks single rows, which must be those of the whole.
TEST(MatmulBits, ARowIsTheSameAloneInAnyBatchAndWithAnyThreads) {
  for (const auto& [type, m, k, n] :
       {std::tuple{Float32, 150, 600, 70}, {Float32, 20, 300, 1190}, {BFloat16, 140, 150, 40}}) {
    const Tensor a = random_tensor({type, {m, k}}, 1);
    const Tensor dense = random_tensor({type, {k, n}}, 2);
    const ReduceOptions options{.dtype = Float32, .block = 272, .threads = 1};
    const Tensor whole = matmul(a, dense, options);
    EXPECT_TRUE(same_bits(reference::matmul(a.view().slice(0, m - 1, 1), dense, options),
                          whole.view().slice(0, m - 1, 1)));
    for (const Tensor& b : {dense, store(dense, {.order = {1, 0}})}) {
      for (const int rows : {1, 2, 4, 17, m}) {
        for (const Device device : test_devices()) {
          if (device.kind == DeviceKind::OpenCl && type != Float32) continue;
          ReduceOptions placed = options;
          placed.threads = 2 + rows % 4;
          placed.device = device;
          EXPECT_TRUE(same_bits(whole.view().slice(0, m - rows, rows),
                                matmul(a.view().slice(0, m - rows, rows), b, placed)))
              << rows << " rows of " << to_string(type) << " on " << to_string(device);
        }
      }
    }
  }
}

}  // namespace
}  // namespace treefold::test
