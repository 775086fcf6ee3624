#include <fmt/core.h>

#include <array>
#include <thread>

#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

using Names = std::vector<std::string>;

/// Declares `x` and a partial on each chip, from p0 on. The statements start at line 3 + chips.
Program with_partials(int chips, std::string_view statements) {
  std::string text = fmt::format("chips {0}\ninput x: bf16[{0}]\n", chips);
  for (int chip = 0; chip < chips; ++chip)
    text += fmt::format("p{0} = slice(x, 0, {0}, 1) on {0}\n", chip);
  return Program::parse(fmt::format("{}{}\noutput y", text, statements));
}

TEST(TensorParallel, TheExampleHasItsManifest) {
  const Manifest manifest = manifest_of(Program::parse(example("mlp_three_chips.fold")));
  EXPECT_EQ(manifest.chips, 3);
  ASSERT_EQ(manifest.collectives.size(), 1U);
  EXPECT_EQ(ir::to_json(manifest.collectives[0]),
            R"({"out":"y","partials":["y_c0","y_c1","y_c2"],"folds":["y_f1","y"]})");
  ASSERT_EQ(manifest.chip_of.size(), 15U);
  EXPECT_EQ(manifest.chip_of[7], (std::pair<std::string, int>{"h_c1", 1}));
  ASSERT_EQ(manifest.slices.size(), 6U);
  EXPECT_EQ(manifest.slices[2], (InputSlice{"up_c2", 2, "up", 1, 6, 4}));
}

TEST(TensorParallel, AChipHoldsOnlyItsSlicesAndOneAllReduce) {
  const Program chip = chip_program(Program::parse(example("mlp_three_chips.fold")), 2);
  EXPECT_EQ(to_string(chip), R"(input x: f32[4, 12]
input up_c2: f32[12, 4]
input down_c2: f32[4, 12]
h_c2 = matmul(x, up_c2)
a_c2 = relu(h_c2)
y_c2 = matmul(a_c2, down_c2)
y = all_reduce(y_c2, chips=3, order=chain, accumulate=f32)
z = x + y
output z
)");
  const std::vector<AllReduceStatement> statements =
      all_reduces_of(Program::parse(to_string(chip)));
  ASSERT_EQ(statements.size(), 1U);
  EXPECT_EQ(statements[0].op.device_ids.size(), 3U);
  EXPECT_EQ(statements[0].op.out.shape, (Dims{4, 12}));
  EXPECT_EQ(statements[0].accumulator, Accumulator::Own);
  EXPECT_EQ(chip.ops(), std::vector{ir::Op(ir::OpKind::AllReduce, statements[0].op)});
  EXPECT_TRUE(fails_with(refused, "no group", [&] { chip.run(random_inputs(chip, 1)); }));
}

TEST(TensorParallel, KeepsTheOrderAndEachRounding) {
  const Tensor x = vector_of(DType::BFloat16, {256, 1, 1, 1});
  for (const auto& [statement, order, total] :
       {std::tuple{"y = p0 + p1 + p2 + p3", FoldOrder::Chain, 256},
        {"y = p3 + (p2 + (p1 + p0))", FoldOrder::Chain, 256},
        {"y = (p0 + p1) + (p2 + p3)", FoldOrder::Tree, 258},
        {"b = p3 + p2\na = p0 + p1\ny = b + a", FoldOrder::Tree, 258}}) {
    const Program program = with_partials(4, statement);
    EXPECT_EQ(manifest_of(program).collectives.at(0).partials, (Names{"p0", "p1", "p2", "p3"}));
    EXPECT_EQ(all_reduces_of(chip_program(program, 1)).at(0).order, order);
    for (const Device device : test_devices()) {
      const Tensor y = run_on_chips(program, {{"x", x}}, {&device, 1}).at("y");
      EXPECT_TRUE(same_bits(vector_of(DType::BFloat16, {Number(total)}), y)) << statement;
    }
  }
}

TEST(TensorParallel, OneChipHasNothingToReduce) {
  const Program program = with_partials(1, "y = p0 + x");
  EXPECT_TRUE(manifest_of(program).collectives.empty());
  EXPECT_TRUE(all_reduces_of(chip_program(program, 0)).empty());
}

TEST(TensorParallel, RefusesWithTheLineAndTheCause) {
  struct Case {
    const char* statements;
    int line;
    const char* words;
  };
  for (const auto& [statements, line, words] : std::vector<Case>{
           {"y = p0 + p1 + p3", 7, "chip 2 is missing"},
           {"a = p0 + p1\ny = x + a", 7, "chips 2, 3 are missing"},
           {"unused = p0 + p1\ny = x", 7, "chips 2, 3 are missing"},
           {"y = p0 + p1 + p1 + p3", 7, "chip 1 is repeated"},
           {"a = p0 + p1 + p2 + p3\ny = a + p3", 8, "chip 3 is repeated"},
           {"a = p0 + p2\ny = a + p1 + p3", 7, "out of chip order"},
           {"a = p1 + p2\ny = p0 + a + p3", 7, "out of chip order"},
           {"a = p2 + p3\nb = p1 + a\ny = p0 + b", 8, "out of chip order"},
           {"q = x * 2 on 1\ny = p0 + q + p2 + p3", 8, "partials must have one shape"},
           {"a = p0 + p1\nb = a + p2 + p3\ny = b * a", 9, "'a' is an unfinished fold"},
           {"a = p0 + p1\nb = a + p2 + p3\ny = a + p2 + p3", 9, "'a' is an unfinished fold"},
           {"a = p0 + p1\nb = a * 2 on 0\ny = a + p2 + p3", 8, "'a' is an unfinished fold"},
           {"y = p0 + p1\nb = y + p2 + p3", 9, "'y' is an unfinished fold"},
           {"a = p0 + p1\ny = a + x + p2 + p3", 8, "'a' is an unfinished fold"},
           {"a = p0 + p1 on 0\ny = x", 7, "a read across chips: 'p1' is on chip 1"},
           {"y = x + p2", 7, "'p2' is on chip 2 only"},
           {"y = p0 * p1 * p2 * p3", 7, "'p0' is on chip 0 only"},
           {"y = x * 2 on 3", 8, "'y' is on chip 3 only"},
           {"y = x on 4", 7, "there is no chip 4"},
       }) {
    const auto parse = [&] { with_partials(4, statements); };
    EXPECT_TRUE(fails_with(refused, words, parse)) << statements;
    EXPECT_TRUE(fails_with(refused, fmt::format("line {},", line), parse)) << statements;
  }
  EXPECT_TRUE(fails_with(ErrorKind::InvalidType, "line 6, column 8: '+' mixes bf16 and f32",
                         [] { with_partials(2, "q = cast(p1, f32) on 1\ny = p0 + q"); }));
}

TEST(TensorParallel, FusionCrossesNoChipAndSwallowsNoFold) {
  const Program program = with_partials(3,
                                        "r = x * 2\na = r * p0 on 0\nb = r * p1 on 1\nc = r * p2 "
                                        "on 2\nf = a + b\ng = f + c\ny = g * 3");
  Names kernels;
  for (const ProgramKernel& kernel : program.explain().kernels) {
    ASSERT_EQ(kernel.statements.size(), 1U);
    kernels.push_back(kernel.kind + " " + kernel.statements[0]);
  }
  EXPECT_EQ(kernels, (Names{"map r", "map a", "map b", "map c", "fold f", "fold g", "map y"}));
}

TEST(TensorParallel, EveryChipJoinsACollectiveThatOnlyOneReads) {
  const Program program =
      with_partials(2, "q = (p0 + p1)\nr = q * p0 on 0\nunused = p0 + p1\ny = r + p1");
  EXPECT_EQ(all_reduces_of(chip_program(program, 1)).size(), 2U);
  const Inputs inputs = random_inputs(program, 1);
  EXPECT_TRUE(same_outputs(program.run(inputs), run_on_chips(program, inputs, {&cpu, 1})));
}

TEST(TensorParallel, AChipThatFailsStopsTheOthers) {
  const Program program =
      with_partials(3, "input w: bf16[1] on 1\nq = p1 * w on 1\ny = p0 + q + p2");
  const Tensor x = random_tensor({DType::BFloat16, {3}}, 1);
  const NamedViews inputs{{"x", x}};
  EXPECT_TRUE(fails_with(refused, "input 'w' is missing",
                         [&] { run_on_chips(program, inputs, {&cpu, 1}); }));
  EXPECT_TRUE(fails_with(refused, "3 chips, but 2 devices",
                         [&] { run_on_chips(program, inputs, std::vector{cpu, cpu}); }));
}

TEST(TensorParallel, RanksStayInStepWhenTheirProgramsOrArgumentsDiffer) {
  const Program right = with_partials(2, "y = p0 + p1");
  const Program other = with_partials(2, "q = p1 * 2 on 1\ny = p0 + q");
  const Inputs inputs = random_inputs(right, 1);
  const auto work = [&](Group group) {
    const bool is_first = group.rank() == 0;
    const Program& mixed = is_first ? right : other;
    const auto run_plan = [&](const Program& whole, bool with_output) {
      const Program own = chip_program(whole, group.rank());
      const TensorView slice = inputs.tensors.at("x").view().slice(0, group.rank(), 1);
      const ProgramPlan plan = own.prepare({{own.inputs()[0].name, slice}});
      const Tensor y = Tensor::empty(own.outputs()[0].spec);
      const Tensor workspace = Tensor::empty({DType::UInt8, {1 << 16}});
      plan.run(std::array<const void*, 1>{slice.data}, std::array{with_output ? y.data() : nullptr},
               workspace.data(), {}, &group);
    };
    const ErrorKind mismatch = ErrorKind::Mismatch;
    EXPECT_TRUE(fails_with(mismatch, "on the program", [&] { run_as_rank(mixed, inputs, group); }));
    EXPECT_TRUE(fails_with(mismatch, "on the program", [&] { run_plan(mixed, true); }));
    EXPECT_TRUE(fails_with(is_first ? refused : mismatch, is_first ? "missing" : "rank 0 refused",
                           [&] { run_as_rank(right, is_first ? NamedViews{} : inputs, group); }));
    EXPECT_TRUE(fails_with(is_first ? refused : mismatch, is_first ? "null" : "rank 0 refused",
                           [&] { run_plan(right, !is_first); }));
    EXPECT_TRUE(same_outputs(right.run(inputs), run_as_rank(right, inputs, group)));
  };
  std::vector<Group> groups = Group::threads(2);
  const std::jthread second(work, std::move(groups[1]));
  work(std::move(groups[0]));
}

TEST(TensorParallel, RandomProgramsEqualTheirRunOnOneDevice) {
  for (const Device device : test_devices()) {
    if (device.kind == DeviceKind::OpenCl) continue;  // PoCL compiles too slowly.
    for (int seed = 0; seed < (device == cpu ? 160 : 16); ++seed) {
      const int chips = 1 + seed % 8;
      const Program program = random_chip_program(seed, chips);
      const Inputs inputs =
          random_inputs(program, seed, seed % 3 == 0 ? device : cpu, seed % 5 == 0);
      ASSERT_TRUE(same_outputs(
          program.run(inputs, {.device = device}),
          run_on_chips(program, inputs, std::vector(chips, device), {.fuse = seed % 7 > 0})))
          << " on " << to_string(device) << " of\n"
          << program;
    }
  }
}

// mpirun starts this one. Each rank is given only what its own chip reads.
TEST(MpiRanks, DISABLED_RandomProgramsEqualTheirRunOnOneDevice) {
  Group group = Group::mpi_world();
  for (const Device device : test_devices()) {
    if (device.kind == DeviceKind::OpenCl) continue;  // PoCL compiles too slowly.
    for (int seed = 0; seed < (device == cpu ? 12 : 3); ++seed) {
      const Program program = random_chip_program(seed, group.size());
      const Inputs inputs = random_inputs(program, seed);
      NamedViews own{{"x", inputs.tensors.at("x")}};
      for (const auto& [name, chip, tensor, axis, start, length] : manifest_of(program).slices) {
        if (chip == group.rank())
          own[name] = inputs.tensors.at(tensor).view().slice(axis, start, length);
      }
      EXPECT_TRUE(same_outputs(program.run(inputs, {.device = device}),
                               run_as_rank(program, own, group, {.device = device})))
          << program;
    }
  }
}

}  // namespace
}  // namespace treefold::test
