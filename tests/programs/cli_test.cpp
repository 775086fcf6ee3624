// treefold run and treefold plan.
#include <fstream>

#include "cli/program.hpp"
#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

class ProgramCommands : public ProgramTest {
 protected:
  ProgramCommands() {
    write("mlp.fold", example("mlp_three_chips.fold"));
    write("rms.fold", example("rms_norm.fold"));
    for (const auto& [name, tensor] : inputs_.tensors) save(name + ".npy", tensor);
  }

  void write(std::string_view name, std::string_view text) const {
    std::ofstream(path(name)) << text;
  }

  Program mlp_ = Program::parse(example("mlp_three_chips.fold"));
  Inputs inputs_ = random_inputs(mlp_, 1);
  std::string run_mlp_ = "run mlp.fold --input x=x.npy --input up=up.npy -i down=down.npy";
};

TEST_F(ProgramCommands, RunWritesTheBitsOfTheLibrary) {
  for (const char* flags :
       {"", " --no-fuse --threads 1", " --chip-devices cpu", " --chip-devices cpu,cpu,cpu"}) {
    std::filesystem::remove_all(path("new"));
    EXPECT_EQ(output_of(run_mlp_ + " -o new/folder" + flags), "");
    EXPECT_TRUE(same_bits(mlp_.run(inputs_).at("z"), io::load(path("new/folder/z.npy")))) << flags;
  }
}

TEST_F(ProgramCommands, RunPrintsWithoutAFolder) {
  write("add.fold", "input v: i8[2]\ny = v + 1\noutput y");
  save("v.npy", vector_of(DType::Int8, {1, 127}));
  EXPECT_EQ(output_of("run add.fold -i v=v.npy"), "y: int8 [2]\n[   2, -128]\n");
  EXPECT_EQ(json_of("run add.fold -i v=v.npy")["outputs"].items(1)[0]["data"].items(2)[0].natural(),
            2U);
}

TEST_F(ProgramCommands, BadInputNamesItsCauseAndWritesNothing) {
  write("bad.fold", "input x: f32[2]\ny = x + z\n");
  EXPECT_TRUE(refuses("run bad.fold -o out", "bad.fold: line 2, column 9: 'z' is not defined"));
  EXPECT_TRUE(refuses("plan absent.fold", "absent.fold: No such file"));
  EXPECT_TRUE(refuses("plan .", "Is a directory"));
  EXPECT_TRUE(refuses("run mlp.fold -i x=x.npy -o out", "input 'up' is missing"));
  EXPECT_TRUE(refuses("run mlp.fold -i x=up.npy -o out", "input 'x' is f32[12, 10]"));
  EXPECT_TRUE(refuses("run mlp.fold -i x.npy", "NAME=FILE"));
  EXPECT_TRUE(refuses(run_mlp_ + " -i x=x.npy", "given twice"));
  EXPECT_TRUE(refuses(run_mlp_ + " --chip-devices cpu,cpu", "3 chips, but 2 devices"));
  EXPECT_TRUE(refuses("plan mlp.fold --chip 3", "there is no chip 3"));
  EXPECT_FALSE(std::filesystem::exists(path("out")));
}

TEST_F(ProgramCommands, PlanShowsKernelsAndTheirBytes) {
  EXPECT_EQ(output_of("plan rms.fold"),
            "reduce: h, squares, power, padded, scale, unit, y\n"
            "  reads x, residual, weight; writes h, y; moves 528.0 KiB\n"
            "1 kernel, with 0 B between them\n");
  EXPECT_EQ(json_of("plan rms.fold")["kernels"].items(1)[0]["bytes"].natural(), 528U << 10);
  EXPECT_EQ(json_of("plan rms.fold --no-fuse")["kernels"].items().size(), 7U);
}

TEST_F(ProgramCommands, PlanShowsChipsAndCollectives) {
  const serial::Field plan = json_of("plan mlp.fold");
  EXPECT_EQ(plan["chips"].natural(), 3U);
  EXPECT_EQ(plan["chip_of"]["a_c2"].natural(), 2U);
  EXPECT_EQ(plan["slices"].items(6)[5]["start"].natural(), 6U);
  EXPECT_EQ(plan["collectives"].items(1)[0]["folds"].items(2)[0].string(), "y_f1");

  const std::string picture = output_of("plan mlp.fold --dot");
  EXPECT_TRUE(contains(picture, "subgraph cluster_2") && contains(picture, "all-reduce: y\\nchain"))
      << picture;
  EXPECT_TRUE(contains(output_of("plan mlp.fold --chip 1 --text"), "y = all_reduce(y_c1,"));
}

TEST_F(ProgramCommands, SplitWritesAProgramThatRuns) {
  write("whole.fold",
        "input x: f32[4, 12]\ninput up: f32[12, 10]\ninput down: f32[10, 12]\n"
        "z = x + matmul(relu(matmul(x, up)), down, block=2)\noutput z");
  write("mlp.fold", output_of("plan whole.fold --split 3 --text"));
  output_of(run_mlp_ + " --chip-devices cpu -o .");
  const Program whole = Program::parse(output_of("plan whole.fold --text"));
  EXPECT_TRUE(same_bits(whole.run(inputs_).at("z"), io::load(path("z.npy"))));
}

}  // namespace
}  // namespace treefold::test
