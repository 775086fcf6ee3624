#include <fmt/core.h>

#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

constexpr std::string_view mlp = R"(
  input x: f32[4, 12]
  input up: f32[12, 10]
  input down: f32[10, 12]
  h = matmul(x, up)
  a = relu(h)
  y = matmul(a, down)
  z = x + y
  output z)";

/// A layer of `hidden` columns, whose second matmul ends with `options`.
Program layer(std::string_view type, int hidden, std::string_view options) {
  return Program::parse(fmt::format(R"(
    input x: {0}[3, 5]
    input up: {0}[5, {1}]
    input up_bias: {0}[{1}]
    input down: {0}[{1}, 4]
    input bias: {0}[4]
    y = matmul(relu(matmul(x, up, up_bias, block=16)), down{2})
    output y)",
                                    type, hidden, options));
}

std::vector<std::int64_t> rows_of_down(const Program& split) {
  std::vector<std::int64_t> lengths;
  for (const InputSlice& slice : manifest_of(split).slices) {
    if (slice.tensor == "down") lengths.push_back(slice.length);
  }
  return lengths;
}

TEST(Splitter, EveryNumberOfChipsGivesTheBitsOfTheNamedBlock) {
  for (const auto& [type, hidden, options] : {std::tuple{"f32", 37, ", block=3"},
                                              {"f32", 5, ", bias, block=8"},
                                              {"bf16", 200, ", bias, block=16"},
                                              {"f16", 90, ", block=7, accumulate=f32, dtype=bf16"},
                                              {"f32", 20, ", bias, block=2, accumulate=f64"},
                                              {"i64", 20, ", bias, block=2, dtype=i16"}}) {
    const Program whole = layer(type, hidden, options);
    const Inputs inputs = random_inputs(whole, 1);
    const NamedTensors expected = whole.run(inputs);
    for (int chips = 1; chips <= 9; ++chips) {
      for (const FoldOrder order : {FoldOrder::Tree, FoldOrder::Chain}) {
        const Program split = Program::parse(to_string(split_program(whole, chips, order)));
        EXPECT_EQ(manifest_of(split).collectives.size(), chips > 1 ? 1U : 0U);
        EXPECT_TRUE(same_outputs(expected, split.run(inputs))) << split;
      }
    }
  }
}

TEST(Splitter, WithoutABlockItCutsKInEight) {
  for (const Device device : test_devices()) {
    const Program whole = layer("bf16", 250, ", bias");
    const Inputs inputs = random_inputs(whole, 1);
    const NamedTensors expected = layer("bf16", 250, ", bias, block=32").run(inputs);
    for (int chips = 1; chips <= 8; chips += device == cpu ? 1 : 5) {
      const Program split = split_program(whole, chips);
      EXPECT_TRUE(same_outputs(expected, run_on_chips(split, inputs, {&device, 1}))) << split;
    }
  }
}

TEST(Splitter, AResultThatRoundsToZeroIsPositive) {
  const Program whole = layer("f16", 32, ", block=16");
  Inputs inputs = random_inputs(whole, 1);
  for (auto& [name, tensor] : inputs.tensors) {
    const Number value = name == "down" ? -0x1p-20 : 0x1p-20;
    tensor = from_numbers(tensor.view().spec(), std::vector(tensor.view().size(), value));
  }
  EXPECT_EQ(read_bits(split_program(whole, 2).run(inputs).at("y")), std::vector<std::uint64_t>(12));
}

TEST(Splitter, EachChipTakesOneSubtree) {
  using Lengths = std::vector<std::int64_t>;
  const Program eight = layer("f32", 80, "");
  EXPECT_EQ(rows_of_down(split_program(eight, 3)), (Lengths{20, 20, 40}));
  EXPECT_EQ(rows_of_down(split_program(eight, 5)), (Lengths{20, 20, 20, 20, 0}));
  EXPECT_EQ(rows_of_down(split_program(eight, 6)), (Lengths{10, 10, 10, 10, 20, 20}));
  EXPECT_EQ(rows_of_down(split_program(eight, 16)), Lengths(16, 5));
  EXPECT_EQ(rows_of_down(split_program(eight, 4, FoldOrder::Chain)), (Lengths{10, 10, 20, 40}));
  EXPECT_EQ(rows_of_down(split_program(layer("f32", 80, ", block=30"), 2)), (Lengths{60, 20}));
}

TEST(Splitter, CutsGatedLayersBiasesAndCastWeights) {
  const Program whole = Program::parse(R"(
    input tokens: f64[2, 3, 5]
    input embed: f64[5, 5]
    input gate: f32[5, 7]
    input up: f64[5, 7]
    input bias: f64[7]
    input scale: f64[3, 1]
    input down: f64[7, 5]
    x = matmul(tokens, embed)
    y_c0 = gelu_tanh(matmul(x, cast(gate, f64)) + bias) * matmul(x, up) * scale
    y = matmul(y_c0, down, block=1)
    z = matmul(tanh(matmul(rms_norm(x + y), up)), down, block=2)
    output z)");
  const Inputs inputs = random_inputs(whole, 1);
  const NamedTensors expected = whole.run(inputs);
  for (const int chips : {1, 3, 4, 9}) {
    const Program split = split_program(whole, chips);
    EXPECT_EQ(manifest_of(split).collectives.size(), chips > 1 ? 2U : 0U);
    EXPECT_EQ(manifest_of(split).slices.size(), 6U * chips);
    EXPECT_TRUE(same_outputs(expected, run_on_chips(split, inputs, {&cpu, 1})));
  }
}

TEST(Splitter, RefusesWhatItCannotCut) {
  const auto split = [](const std::string& text, int chips) {
    return [=] { split_program(Program::parse(text), chips); };
  };
  EXPECT_TRUE(fails_with(refused, "nothing to split", split(example("rms_norm.fold"), 2)));
  EXPECT_TRUE(fails_with(refused, "nothing to split", split(std::string(mlp) + ", a", 2)));
  EXPECT_TRUE(fails_with(refused, "already split", split(example("mlp_three_chips.fold"), 2)));
  EXPECT_TRUE(fails_with(refused, "cannot have 0 chips", split(std::string(mlp), 0)));
  EXPECT_TRUE(fails_with(refused, "whose blocks are 2 and 5",
                         split(std::string(mlp) + "\nw = matmul(a, down, block=5)\noutput w", 2)));
}

}  // namespace
}  // namespace treefold::test
