// What surrounds the kernels: results, plans, programs, the tuner and errors.
#include <fmt/core.h>

#include "reference/matmul.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;

TEST(Matmul, WritesToAnyLayoutAndOverItsInput) {
  for (const DType type : {Float32, BFloat16}) {
    const Tensor a = random_tensor({type, {2, 19, 19}}, 1);
    const Tensor b = random_tensor({type, {19, 19}}, 2);
    const Tensor expected = reference::matmul(a, b);
    for (const Device device : test_devices()) {
      for (const Storage& storage :
           {Storage{.order = {2, 0, 1}, .steps = {-1, 2, 1}}, Storage{.padding = 5, .offset = 1}}) {
        const Tensor out = place(store(poisoned(a.view().spec()), storage), device);
        matmul(place(a, device), place(b, device), {.out = {out}});
        EXPECT_TRUE(same_bits(expected, out)) << to_string(device) << to_string(storage);
      }
      const Tensor both = place(a, device);
      matmul(both, place(b, device), {.out = {both}});
      EXPECT_TRUE(same_bits(expected, both)) << to_string(device);
    }
  }
}

TEST(Matmul, ProgramsTakeItsOptionsAndViews) {
  const Program program = Program::parse(R"(
    input a: bf16[2, 5, 50]
    input b: bf16[50, 9]
    input bias: f32[7]
    c = matmul(a, slice(b, 1, 1, 7), bias, block=16, dtype=f32)
    output c)");
  const Tensor a = random_tensor({BFloat16, {2, 5, 50}}, 1);
  const Tensor b = store(random_tensor({BFloat16, {50, 9}}, 2), {.order = {1, 0}});
  const Tensor bias = random_tensor({Float32, {7}}, 3);
  const Tensor expected =
      reference::matmul(a, b.view().slice(1, 1, 7), {.dtype = Float32, .bias = bias, .block = 16});
  for (const Device device : test_devices()) {
    const NamedTensors outputs =
        program.run({{"a", a}, {"b", b}, {"bias", bias}}, {.device = device});
    EXPECT_TRUE(same_bits(expected, outputs.at("c"))) << to_string(device);
  }
  ASSERT_EQ(program.explain().kernels.size(), 1U);
  EXPECT_EQ(program.explain().kernels[0].kind, "matmul");

  ProgramBuilder builder;
  const Expr x = builder.input("x", {Float32, {4, 4}});
  builder.output("y", matmul(x, x, {.block = 2}));
  EXPECT_EQ(to_string(builder.build()),
            "input x: f32[4, 4]\ny = matmul(x, x, block=2)\noutput y\n");
}

TEST(Matmul, TheTunerTimesItAndKeepsTheBits) {
  const Tensor a = random_tensor({Float32, {3, 9, 40}}, 1);
  const Tensor b = store(random_tensor({Float32, {3, 40, 20}}, 2), {.order = {0, 2, 1}});
  const ReduceOptions options{.other = b, .block = 16, .tune = TuneMode::On};
  const Explanation plan = prepare(Reduction::Matmul, a, options).explain();
  EXPECT_EQ(plan.layout_class, "matmul NT");
  EXPECT_EQ(plan.origin, "tuned");
  EXPECT_TRUE(
      same_bits(reference::matmul(a, b, options), reduce(Reduction::Matmul, a, options)[0]));
}

TEST(Matmul, ErrorsNameTheCause) {
  using enum ErrorKind;
  const auto of = [](DType type, const Dims& shape) { return Tensor::empty({type, shape}); };
  const Tensor square = of(BFloat16, {4, 4});
  const Tensor integers = of(Int8, {4, 4});
  const Tensor doubles = of(Float64, {4, 4});
  const Tensor tall = of(BFloat16, {5, 4});
  struct Case {
    Tensor a;
    Tensor b;
    ReduceOptions options;
    ErrorKind kind;
    const char* words;
  };
  for (const Case& each : std::vector<Case>{
           {square, doubles, {}, InvalidType, "matmul: the factors are bfloat16 and float64"},
           {square, tall, {}, InvalidArgument, "has 4 columns, and the second 5 rows"},
           {square, of(BFloat16, {}), {}, InvalidArgument, "at least one axis"},
           {of(Int8, {2, 1, 1}), of(Int8, {3, 1, 1}), {}, InvalidArgument, "[2] and [3] do not"},
           {square, square, {.block = 24}, InvalidArgument, "multiple of 16, not 24"},
           {doubles, doubles, {.block = 0}, InvalidArgument, "positive, not 0"},
           {square, square, {.bias = tall}, InvalidArgument, "`bias` does not fit the result"},
           {square, square, {.bias = doubles}, InvalidType, "`bias` is float64"},
           {integers, integers, {.bias = doubles}, InvalidType, "`bias` must be integers"},
           {square, square, {.dtype = Int32}, InvalidType, "cannot be int32"},
           {doubles, doubles, {.accumulate = Float32}, InvalidType, "cannot accumulate float64"},
           {integers, integers, {.accumulate = Float64}, InvalidType, "only with a float `dtype`"},
           {square, square, {.axes = 1}, InvalidArgument, "`axis` does not apply"},
           {square, square, {.skip_nan = true}, InvalidArgument, "`skip_nan` does not apply"},
       }) {
    EXPECT_TRUE(fails_with(each.kind, each.words, [&] { matmul(each.a, each.b, each.options); }));
  }
  EXPECT_TRUE(
      fails_with(InvalidArgument, "`block` does not apply", [&] { sum(square, {.block = 16}); }));
}

}  // namespace
}  // namespace treefold::test
