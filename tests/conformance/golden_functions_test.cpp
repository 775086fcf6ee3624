// Pins the bits of the element-wise functions of programs, on every instruction set of the CPU. The
// reference has only some of them, and a bound on the error would let processors disagree.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "core/hash.hpp"
#include "support/processor.hpp"
#include "support/tensors.hpp"
#include "treefold/program.hpp"

namespace treefold::test {
namespace {

constexpr std::int64_t operand_length = 1003;

/// Values from where the functions vary, special and tiny ones, and any patterns of bits, which
/// include NaNs with signs and payloads.
std::vector<Tensor> function_operands(DType type, std::uint64_t seed) {
  const TensorSpec spec{type, {operand_length}};
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> patterns(operand_length);
  for (std::uint64_t& bits : patterns) bits = random() >> (64 - 8 * size_of(type));
  return {random_tensor(spec, seed, Values::Moderate),
          random_tensor(spec, seed, Values::Special, 4), random_tensor(spec, seed, Values::Tiny),
          from_bits(spec, patterns)};
}

TEST(Golden, TheFunctionsOfPrograms) {
  // In an expression, {0} stands for the type of x and y, and {1} for their length.
  const std::vector<std::pair<std::string, std::string>> golden{
      {"x * y + x", "f4ed2983fae1fc80"},
      {"x / y", "5a3d22a8f693a12f"},
      {"minimum(x, y)", "27fb62e38f450409"},
      {"maximum(x, y)", "739ef3bb66e22510"},
      {"sqrt(x)", "9dd4981dd17801f1"},
      {"rsqrt(x)", "275f86081acbc392"},
      {"exp(x)", "d38bf31c456286e6"},
      {"expm1(x)", "152e3ac7e66b4169"},
      {"log(x)", "dd7e5a9c39e56341"},
      {"log1p(x)", "2b072cd6d22385ab"},
      {"tanh(x)", "3f8bb59f2206922e"},
      {"sin(x)", "3f59e96ea21aedb7"},
      {"cos(x)", "233393a312f06623"},
      {"erf(x)", "ebfbb044bd66134e"},
      {"erfinv(x)", "01f66232b4562443"},
      {"sigmoid(x)", "ab62517f2cf6b9e5"},
      {"silu(x)", "ed0ecfe4bf8d9cc0"},
      {"gelu(x)", "6eeb8ed98945d20c"},
      {"gelu_tanh(x)", "0bdbc8d1b1f50a0e"},
      {"pow(x, y)", "2f9906c5e367e488"},
      {"cast(x, bf16)", "6f2434391a6b5a8f"},
      {"cast(x, f16)", "9f61604fa8a61212"},
      {"cast(x, f32)", "20911fd3d3259cf2"},
      {"cast(x, f64)", "85f93166053c12f2"},
      {"cast(x, i8)", "7c144e88d487f772"},
      {"cast(x, u8)", "0e140529c44ba1d4"},
      {"cast(x, i32)", "4932fbec17249efd"},
      {"cast(x, u32)", "8a727a644191a187"},
      {"cast(x, i64)", "ec724ecdd5a6cc40"},
      {"cast(x, u64)", "3c343595f98c65ed"},
      {"cast(cast(x, i64), {0})", "13f2dbc21da6c06f"},
      {"cast(cast(x, u64), {0})", "222530e8b7c35d90"},
      {"uniform(philox(positions([{1}]), 7), {0})", "c582a2ab29fb3015"},
      {"normal(philox(positions([{1}]), 7), {0})", "4f188dc29cc2b1f8"},
  };
  const std::array types{DType::BFloat16, DType::Float16, DType::Float32, DType::Float64};
  std::map<DType, std::array<std::vector<Tensor>, 2>> operands;
  for (const DType type : types) {
    operands[type] = {function_operands(type, 1), function_operands(type, 2)};
  }

  for (const std::string& instruction_set : cpu::instruction_sets()) {
    const AsProcessor processor(instruction_set);
    for (const auto& [expression, expected] : golden) {
      const std::string text =
          "input x: {0}[{1}]\ninput y: {0}[{1}]\nr = " + expression + "\noutput r";
      std::uint64_t hash = 0;
      for (const DType type : types) {
        const Program program =
            Program::parse(fmt::format(fmt::runtime(text), to_string(type), operand_length));
        const auto& [xs, ys] = operands[type];
        for (std::size_t i = 0; i < xs.size(); ++i) {
          const Tensor r = program.run({{"x", xs[i]}, {"y", ys[i]}}).at("r");
          hash = stable_hash(std::string_view(r.data<char>(), r.view().spec().bytes()), hash);
        }
      }
      EXPECT_EQ(fmt::format("{:016x}", hash), expected) << expression << " on " << instruction_set;
    }
  }
}

}  // namespace
}  // namespace treefold::test
