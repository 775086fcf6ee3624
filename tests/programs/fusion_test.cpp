#include <fmt/core.h>

#include <numeric>

#include "programs/random_programs.hpp"
#include "reference/reference.hpp"
#include "support/coverage.hpp"
#include "support/op_traits.hpp"

namespace treefold::test {
namespace {

constexpr std::string_view declarations = R"(
  input x: f32[6, 40]
  input r: f32[6, 40]
  input w: f32[40]
  input s: f32[5, 5]
  input c: f32[3, 4, 5]
)";

/// The kernels of the statements, having checked that fusing them changes no bit.
ProgramExplanation plan_of(std::string_view statements) {
  const Program program = Program::parse(fmt::format("{}{}", declarations, statements));
  const Inputs inputs = random_inputs(program, 1);
  EXPECT_TRUE(same_outputs(program.run(inputs, {.fuse = false}), program.run(inputs)))
      << statements;
  return program.explain();
}

TEST(Fusion, TheExampleIsOneKernelThatMovesEachByteOnce) {
  const Program program = Program::parse(example("rms_norm.fold"));
  const auto [kernels, intermediate_bytes] = program.explain();
  ASSERT_EQ(kernels.size(), 1U);
  EXPECT_EQ(kernels[0].writes, (std::vector<std::string>{"h", "y"}));
  EXPECT_EQ(kernels[0].bytes, (4 * 8 + 1) * 4096 * 4);
  EXPECT_EQ(intermediate_bytes, 0);
  EXPECT_EQ(program.explain(false).kernels.size(), 7U);
}

TEST(Fusion, TheseAreOneKernelWithNoIntermediate) {
  for (const char* statements : {
           "y = sqrt(sum(abs(x - r) * w, 1)) + 1\noutput y",
           "y = tanh(sum(exp(x), 0) * w)\noutput y",
           "a = sum(x, 1)\nb = sqrt(max(x * x, 1))\ni = argmin(x, 1)\noutput a, b, i",
           "y = dot(x, r) / (norm(x, 1) * norm(r, 1))\noutput y",
           "a = sum(r * x, 1)\nb = max(x, 1)\nn = sum(where(r > 0, 1, x), 1)\noutput a, b, n",
           "v = cast(x, f64)\ny = v * 2\noutput v, y",
           "y = x - mean(x, 0)\noutput y",
           "y = x / max(x)\noutput y",
           "y = x - reshape(max(x, 1), [6, 1])\noutput y",
           "y = c / sum(c, [0, 2], keepdims=true)\noutput y",
           "y = sum(c * softmax(c, 1), 1)\noutput y",
           "y = reshape(rms_norm(reshape(x, [6, 4, 10])), [6, 40])\noutput y",
           "y = sum(slice(x, 1, 0, 20) * slice(x, 1, 20, 20), 1)\noutput y",
           "y = sum(reshape(slice(x, 1, 8, 32), [6, 4, 8]), 2)\noutput y",
           "y = mean(x, 1, where=x > mean(x, 1, keepdims=true))\noutput y",
           "y = log_prob(x / 2, argmax(r, 1))\noutput y",
           "v, m = var_mean(x, 1, keepdims=true)\nk = 1 / sqrt(v)\ny = (x - m) * k\noutput y, m, k",
           "unused = sum(x, 0)\ny = sum(x, 1)\noutput y",
       }) {
    const ProgramExplanation plan = plan_of(statements);
    EXPECT_EQ(plan.kernels.size(), 1U) << statements;
    EXPECT_EQ(plan.intermediate_bytes, 0) << statements;
  }
}

TEST(Fusion, TheseNeedTwoKernels) {
  for (const char* statements : {
           "y = s - sum(s, 1)\noutput y",  // The row sums are broadcast along the other axis.
           "y = sum(softmax(x, 1), 0)\noutput y",
           "y = mean(-logsumexp(x, 1))\noutput y",
           "v, i = topk(x * r, 3)\noutput i",
           "y = sum(reshape(slice(x, 1, 0, 20), [4, 30]), 1)\noutput y",
       }) {
    EXPECT_EQ(plan_of(statements).kernels.size(), 2U) << statements;
  }
}

TEST(Fusion, AWideningCastIsRepeatedRatherThanStored) {
  const ProgramExplanation plan =
      plan_of("v = cast(x, f64)\na = sum(v, 0)\nb = sum(v, 1)\noutput a, b");
  EXPECT_EQ(plan.kernels.size(), 2U);
  EXPECT_EQ(plan.intermediate_bytes, 0);
}

TEST(Fusion, KernelsStayWithinTheirBounds) {
  ProgramBuilder builder;
  Expr y = builder.input("x", {DType::Float32, {3, 9}});
  for (int i = 0; i < 40; ++i) y = y + builder.input(fmt::format("x{}", i), y.spec());
  for (int i = 0; i < 10; ++i) y = softmax(y);
  builder.output("y", y);
  const Program program = builder.build();
  const ProgramExplanation plan = program.explain();
  EXPECT_GE(plan.kernels.size(), 5U);
  for (const ProgramKernel& kernel : plan.kernels) {
    EXPECT_LE(kernel.reads.size() + kernel.writes.size(), 16U);
  }
  const Inputs inputs = random_inputs(program, 1);
  EXPECT_TRUE(same_outputs(program.run(inputs, {.fuse = false}), program.run(inputs)));
}

TEST(Fusion, BuffersAreReusedAfterTheirLastUse) {
  ProgramBuilder builder;
  Expr y = builder.input("x", {DType::Float32, {1024}});
  for (int i = 0; i < 50; ++i) y = y * 2;
  builder.output("y", y);
  EXPECT_EQ(builder.build().explain(false).intermediate_bytes, 2 * 4096);
}

TEST(Fusion, EveryReductionMatchesTheReference) {
  const Tensor x = random_tensor({DType::BFloat16, {3, 37, 4}}, 1, Values::Moderate);
  const Tensor column = random_tensor({DType::BFloat16, {37, 1}}, 2);
  const Tensor mask = random_tensor({DType::Bool, {37, 4}}, 3);
  const Tensor ids = vector_of(DType::Int32, {0, 36, 5, 40});
  for (const Reduction op : all_reductions()) {
    ProgramBuilder builder;
    NamedViews inputs;
    ExprOptions in_program{.axes = 1};
    ReduceOptions in_call{.axes = 1};
    const auto give = [&](const char* name, const Tensor& tensor, auto& expr, auto& view) {
      expr = builder.input(name, tensor.view().spec());
      view = inputs[name] = tensor;
    };
    if (takes(op, "other")) give("other", column, in_program.other, in_call.other);
    if (takes(op, "ids")) give("ids", ids, in_program.ids, in_call.ids);
    if (takes(op, "bias")) give("bias", column, in_program.bias, in_call.bias);
    if (takes(op, "weight")) give("weight", column, in_program.weight, in_call.weight);
    if (takes(op, "where")) give("mask", mask, in_program.where, in_call.where);
    if (op == Reduction::TopK) in_program.k = in_call.k = 3;
    if (op == Reduction::Var) in_program.correction = in_call.correction = 1;
    if (op == Reduction::Norm) in_program.ord = in_call.ord = 1;
    if (op == Reduction::RmsNorm) in_program.eps = in_call.eps = 0.25;
    if (op == Reduction::Mean) in_program.dtype = in_call.dtype = DType::Float64;
    inputs["x"] = x;
    NamedTensors expected;
    const std::vector<Tensor> results = reference::reduce(op, x, in_call);
    for (const Expr& value : reduce(op, builder.input("x", x.view().spec()), in_program)) {
      const std::size_t index = expected.size();
      builder.output(fmt::format("y{}", index), value);
      expected[fmt::format("y{}", index)] = results[index];
    }
    EXPECT_TRUE(same_outputs(expected, builder.build().run(inputs))) << to_string(op);
  }
}

TEST(Fusion, TheBuiltInsAreTheirDocumentedPrograms) {
  const Program program = Program::parse(example("built_ins.fold"));
  for (const Device device : test_devices()) {
    const Inputs inputs = random_inputs(program, 1, device);
    const NamedTensors& given = inputs.tensors;
    const TensorView& x = given.at("x");
    const TensorView& weight = given.at("weight");
    const NamedTensors expected{
        {"masked_sum", sum(x, {.axes = 1, .where = given.at("mask")})},
        {"dot", dot(x, weight)},
        {"logsumexp", logsumexp(x, {.axes = 1})},
        {"softmax", softmax(x)},
        {"log_softmax", log_softmax(x)},
        {"rms_norm", rms_norm(x, {.weight = weight})},
        {"layer_norm", layer_norm(x, {.weight = weight, .bias = given.at("bias")})},
        {"log_prob", log_prob(x, place(vector_of(DType::Int64, {0, 7, 999, 500}), device))}};
    std::vector<Number> columns(1000);
    std::iota(columns.begin(), columns.end(), 0);
    Inputs with_ids = inputs;
    with_ids.tensors["ids"] = place(from_numbers({DType::Int64, {4, 1}}, {0, 7, 999, 500}), device);
    with_ids.tensors["columns"] = place(vector_of(DType::Int64, columns), device);
    EXPECT_TRUE(same_outputs(expected, program.run(with_ids))) << to_string(device);
  }
}

/// --gtest_random_seed=N with --gtest_shuffle tries other programs.
TEST(Fusion, ChangesNoBitOfRandomPrograms) {
  const int first =
      GTEST_FLAG_GET(shuffle) ? 1000 * testing::UnitTest::GetInstance()->random_seed() : 0;
  const int on_cpu = coverage() == Coverage::Smoke ? 200 : 600;
  for (const Device device : test_devices()) {
    // A GPU compiles each kernel, and PoCL does that slowly.
    const int count = std::array{on_cpu, 30, 5}[static_cast<int>(device.kind)];
    const std::vector<ReduceStrategy> strategies = strategies_of(device);
    for (int seed = first; seed < first + count; ++seed) {
      const Program program = random_program(seed);
      SCOPED_TRACE(fmt::format("seed {} on {}:\n{}", seed, to_string(device), to_string(program)));
      const Inputs inputs = random_inputs(program, seed, {}, true);
      ProgramOptions options{.device = device};
      if (seed % 3 == 0) options.strategy = strategies[seed % strategies.size()];
      ASSERT_TRUE(same_outputs(program.run(inputs, {.fuse = false}), program.run(inputs, options)));
    }
  }
}

}  // namespace
}  // namespace treefold::test
