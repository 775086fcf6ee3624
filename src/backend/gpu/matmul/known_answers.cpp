// No manual says how tensor cores round, so the group step is a measured model of them. Before they
// are trusted, they multiply two matrices that reach each of its rules, and the host does the same.
#include "backend/gpu/matmul/known_answers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <vector>

#include "backend/gpu/matmul/executable.hpp"
#include "core/float_environment.hpp"
#include "core/once_map.hpp"
#include "core/warn.hpp"
#include "numerics/scalar.hpp"
#include "numerics/types.hpp"

namespace treefold::gpu::matmul {
namespace {

constexpr int factor_side = 64;  ///< The rows of a, and the columns of b.
constexpr int factor_terms = 2 * graph::group_size;

/// Each line has its own scale, from subnormal to nearly infinite, so products of two lines
/// underflow, overflow and do all in between. Within a line, exponents differ by up to 15, so terms
/// are cut. Some lines have zeros, only the greatest significand, or one infinity or NaN.
std::vector<std::uint16_t> make_factor(DType type, unsigned seed) {
  const int fraction_bits = type == DType::Float16 ? 10 : 7;
  const int infinity = static_cast<int>(numerics::highest_bits(type));
  const int top_exponent = (infinity >> fraction_bits) - 1;
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };

  std::vector<std::uint16_t> factor;
  for (int line = 0; line < factor_side; ++line) {
    const int scale = top_exponent * line / (factor_side - 1);
    for (int term = 0; term < factor_terms; ++term) {
      const int exponent = std::max(scale - below(1 << line % 5), 0);
      const int sign = below(2) << 15;
      int bits = sign | exponent << fraction_bits | below(1 << fraction_bits);
      if (line % 7 == 3 && below(2) == 0) bits = sign;
      if (line % 16 == 14) bits = ((scale + 1) << fraction_bits) - 1;
      if (line % 21 == 20 && term == line / 2) bits = sign | infinity | (line == 41 ? 1 : 0);
      factor.push_back(static_cast<std::uint16_t>(bits));
    }
  }
  return factor;
}

std::vector<std::uint32_t> multiply_on_host(DType type, const std::vector<std::uint16_t>& a,
                                            const std::vector<std::uint16_t>& b) {
  const bool is_half = type == DType::Float16;
  const int least = is_half ? TF_LEAST_EXPONENT_f16 : TF_LEAST_EXPONENT_bf16;
  const auto widen = [&](const std::vector<std::uint16_t>& factor) {
    std::vector<float> wide(factor.size());
    std::ranges::transform(factor, wide.begin(),
                           is_half ? numerics::tf_cast_f16_f32 : numerics::tf_cast_bf16_f32);
    return wide;
  };
  const DefaultFloatEnvironment float_environment;
  const std::vector<float> x = widen(a);
  const std::vector<float> y = widen(b);
  std::vector<std::uint32_t> result;
  for (std::size_t row = 0; row < x.size(); row += factor_terms) {
    for (std::size_t column = 0; column < y.size(); column += factor_terms) {
      float sum = 0;
      for (int k = 0; k < factor_terms; k += graph::group_size) {
        sum = numerics::tf_group_step(sum, &x[row + k], &y[column + k], least);
      }
      result.push_back(numerics::tf_bits_f32(numerics::tf_canonical_f32(sum)));
    }
  }
  return result;
}

std::vector<std::uint32_t> multiply_on_device(Driver& driver, DType type,
                                              const std::vector<std::uint16_t>& a,
                                              const std::vector<std::uint16_t>& b) {
  constexpr std::int64_t line_bytes = factor_terms * sizeof(std::uint16_t);
  const graph::MatmulTask task{
      .step = graph::MatmulStep::Group,
      .block = factor_terms,
      .m = factor_side,
      .n = factor_side,
      .k = factor_terms,
      .a = {.type = type, .alignment = 16, .row_stride = line_bytes, .column_stride = 2},
      .b = {.type = type, .alignment = 16, .row_stride = 2, .column_stride = line_bytes},
      .result = {.alignment = 16, .row_stride = factor_side * sizeof(float), .column_stride = 4}};
  const Tiling tiling = make_tiling(task, {.m = factor_side, .n = factor_side, .k = 64}, 1, 1);
  const auto product = make_executable(driver, task, tiling, {});

  std::vector<std::uint32_t> result(std::size_t{factor_side} * factor_side);
  driver.run_aside([&](Stream stream) {
    const auto upload = [&](const auto& values) {
      const std::size_t bytes = std::span(values).size_bytes();
      std::shared_ptr<void> memory = driver.allocate(bytes, stream);
      driver.copy(memory.get(), values.data(), bytes, backend::Direction::ToDevice, stream);
      return memory;
    };
    const std::array memory{upload(a), upload(b), upload(result)};
    product->run(std::array{memory[0].get(), memory[1].get(), memory[2].get()}, nullptr, stream);
    driver.copy(result.data(), memory[2].get(), std::span(result).size_bytes(),
                backend::Direction::ToHost, stream);
  });
  return result;
}

}  // namespace

bool tensor_cores_give_known_answers(Driver& driver, DType type) {
  const std::vector<std::uint16_t> a = make_factor(type, 1);
  const std::vector<std::uint16_t> b = make_factor(type, 2);
  return multiply_on_device(driver, type, a, b) == multiply_on_host(type, a, b);
}

bool are_tensor_cores_trusted(Driver& driver, DType type) {
  static OnceMap<bool> verdicts;
  const std::string subject =
      fmt::format("{} on {}", to_string(type), to_string(driver.info().device));
  return verdicts.get(subject, [&] {
    if (tensor_cores_give_known_answers(driver, type)) return true;
    warn_once("tensor cores",
              fmt::format("the tensor cores failed their known-answer check for {}; "
                          "matmul and attention give the right bits without them, but slowly",
                          subject));
    return false;
  });
}

}  // namespace treefold::gpu::matmul
