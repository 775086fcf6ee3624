// Programs that are built from C++ expressions.
#include <limits>

#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

using enum DType;

TEST(Builder, WritesTheTextOfItsOperators) {
  ProgramBuilder builder;
  const Expr x = builder.input("x", {Float32, {8, 16}});
  const Expr power = mean(x * x, {.axes = 1, .keepdims = true}).named("t2");
  const Expr unit = x / sqrt(power + 1e-6);
  builder.output("y", where(2 > unit, x, -0.0));
  builder.output("copy", x);
  EXPECT_EQ(to_string(builder.build()), R"(input x: f32[8, 16]
t1 = x * x
t2 = mean(t1, axis=1, keepdims=true)
t2_2 = t2 + 1e-06
t3 = sqrt(t2_2)
t4 = x / t3
t5 = 2 > t4
y = where(t5, x, -0.0)
copy = x
output y, copy
)");
}

TEST(Builder, KeepsEveryBitOfALiteral) {
  constexpr auto most = std::numeric_limits<std::uint64_t>::max();
  ProgramBuilder builder;
  builder.output("n", builder.input("u", {UInt64, {1}}) + (most - 1));
  builder.output("r", builder.input("d", {Float64, {1}}) * (0.1 + 0.2));
  const NamedTensors outputs =
      Program::parse(to_string(builder.build()))
          .run({{"u", vector_of(UInt64, {1})}, {"d", vector_of(Float64, {1})}});
  EXPECT_TRUE(same_bits(vector_of(UInt64, {most}), outputs.at("n")));
  EXPECT_TRUE(same_bits(vector_of(Float64, {0.1 + 0.2}), outputs.at("r")));
}

TEST(Builder, AMistakeAddsNothing) {
  using enum ErrorKind;
  ProgramBuilder builder;
  const Expr x = builder.input("x", {Float32, {2}});
  const Expr foreign = ProgramBuilder().input("x", {Float32, {2}});
  const Expr n = builder.input("n", {Int32, {2}});
  EXPECT_TRUE(fails_with(InvalidType, "mixes f32 and i32", [&] { x + n; }));
  EXPECT_TRUE(fails_with(InvalidArgument, "in another", [&] { x + foreign; }));
  EXPECT_TRUE(fails_with(InvalidArgument, "in another", [&] { builder.output("y", foreign); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "already defined", [&] { x.named("n"); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "cannot be a name", [&] { x.named("a b"); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "no parameter 'k'", [&] { sum(x, {.k = 2}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "needs a 'chips N'", [&] { builder.on(0); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "no output", [&] { builder.build(); }));
  builder.output("x", x);
  EXPECT_EQ(to_string(builder.build()), "input x: f32[2]\ninput n: i32[2]\noutput x\n");
}

TEST(Builder, ReductionsConvertToOps) {
  const Program program = Program::parse(
      "input x: f32[2, 3]\na = sum(x, 1)\nb = softmax(x)\nv, i = max_with_index(b, 0)\noutput a, "
      "i");
  const std::vector<ir::Op> ops = program.ops();
  ASSERT_EQ(ops.size(), 2U);
  EXPECT_EQ(ops[0].kind(), ir::OpKind::SumDim);
  EXPECT_EQ(ops[1].kind(), ir::OpKind::MaxDimWithIndices);
  EXPECT_EQ(ops[1].input().id.value, 3U);
  EXPECT_EQ(ops[1].outputs()[1].id.value, 5U);
  const Inputs inputs = random_inputs(program, 1);
  EXPECT_TRUE(same_bits(program.run(inputs).at("a"),
                        ir::run(ops[0], inputs.tensors.at("x"))[0].view().reshape({2})));
}

}  // namespace
}  // namespace treefold::test
