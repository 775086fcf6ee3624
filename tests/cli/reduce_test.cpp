// reduce, explain and devices.
#include <cmath>

#include "cli/program.hpp"
#include "support/compare.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "treefold/treefold.hpp"

namespace treefold::test {
namespace {

using enum DType;

class Reduce : public ProgramTest {
 protected:
  Reduce() { save("x.npy", from_numbers({Float32, {2, 3}}, {1, 2, 3, 4, 5, -6.5})); }
};

TEST_F(Reduce, PrintsResults) {
  EXPECT_EQ(output_of("reduce sum x.npy"), "8.5\n");
  EXPECT_EQ(output_of("reduce sum x.npy --axis -1"), "sum: float32 [2]\n[6.0, 2.5]\n");
  EXPECT_EQ(output_of("reduce sum --axis 0 --axis 1 x.npy --keepdims"),
            "sum: float32 [1, 1]\n[[8.5]]\n");
  EXPECT_EQ(output_of("reduce max x.npy --axis [] --dtype bfloat16"),
            "max: bfloat16 [2, 3]\n[[ 1.0,  2.0,  3.0],\n [ 4.0,  5.0, -6.5]]\n");
  EXPECT_EQ(output_of("reduce minmax x.npy"), "min: -6.5\nmax: 5.0\n");
  EXPECT_EQ(output_of("reduce all x.npy --axis 0,1"), "true\n");
}

TEST_F(Reduce, SummarisesALargeResultUnlessAsked) {
  std::vector<Number> values(2000);
  values.back() = 7;
  save("long.npy", vector_of(Int8, values));
  EXPECT_EQ(output_of("reduce max long.npy --axis []"),
            "max: int8 [2000]\n[0, 0, 0, ..., 0, 0, 7]\n");
  EXPECT_GT(output_of("reduce max long.npy --axis [] --full").size(), 6000U);
}

TEST_F(Reduce, WritesTheBitsOfTheLibraryForEveryOp) {
  const Tensor x = random_tensor({Float32, {5, 70}}, 1, Values::Moderate);
  const Tensor row = random_tensor({Float32, {70}}, 2);
  const Tensor ids = vector_of(Int32, {0, 69, 3, 4, 5});
  save("x.npy", x);
  save("row.npy", row);
  save("ids.npy", ids);
  for (const Reduction op : all_reductions()) {
    ReduceOptions options{.axes = 1};
    std::string command = "reduce " + std::string(to_string(op)) + " x.npy --axis 1 -o 0.npy";
    const auto with = [&](const char* flags, auto& field, const auto& value) {
      command += flags;
      field = value;
    };
    if (op == Reduction::Dot) with(" --other row.npy", options.other, row.view());
    if (op == Reduction::LogProb || op == Reduction::CrossEntropy)
      with(" --ids ids.npy", options.ids, ids.view());
    if (op == Reduction::RmsNorm) with(" --weight row.npy", options.weight, row.view());
    if (op == Reduction::RmsNorm) with(" --eps 0.5", options.eps, 0.5);
    if (op == Reduction::LayerNorm) with(" --bias row.npy", options.bias, row.view());
    if (op == Reduction::Var) with(" --correction 1", options.correction, 1);
    if (op == Reduction::Norm) with(" --ord inf", options.ord, INFINITY);
    if (op == Reduction::Sum) with(" --accumulate float64", options.accumulate, Float64);
    if (op == Reduction::TopK) with(" -k 3", options.k, 3);
    if (op == Reduction::TopK) with(" --smallest", options.largest, false);
    if (op == Reduction::TopK) with(" --index-dtype int32", options.index_dtype, Int32);

    const std::vector<Tensor> expected = reduce(op, x, options);
    EXPECT_EQ(output_of(command + (expected.size() == 2 ? " -o 1.npy" : "")), "");
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_bits(expected[i], io::load(path(std::to_string(i) + ".npy")))) << command;
    }
  }
}

TEST_F(Reduce, GivesTheSameFileOnEveryDeviceAndStrategy) {
  save("x.npy", random_tensor({Float32, {3, 5000}}, 1));
  output_of("reduce sum x.npy --axis 1 --threads 1 -o first.npy");
  for (const Device device : test_devices()) {
    for (const ReduceStrategy strategy : strategies_of(device)) {
      output_of("reduce sum x.npy --axis 1 -o again.npy --device " + to_string(device) +
                " --strategy " + std::string(to_string(strategy)));
      EXPECT_EQ(read_file(path("again.npy")), read_file(path("first.npy"))) << to_string(device);
    }
  }
}

TEST_F(Reduce, SkipsElements) {
  save("x.npy", vector_of(Float32, {1, NAN, 4, 8}));
  save("mask.npy", vector_of(Bool, {1, 1, 1, 0}));
  EXPECT_EQ(output_of("reduce sum x.npy"), "nan\n");
  EXPECT_EQ(output_of("reduce sum x.npy --skip-nan --where mask.npy"), "5.0\n");
}

TEST_F(Reduce, PrintsStrictJson) {
  save("x.npy", vector_of(Float32, {NAN, -INFINITY, -0.0, 0.1}));
  EXPECT_EQ(
      output_of("reduce max x.npy --axis [] --json"),
      R"({"op": "max", "tensors": [{"name": "x", "file": "x.npy", "results": [{"dtype": )"
      R"("float32", "shape": [4], "name": "max", "data": ["NaN", "-Infinity", -0.0, 0.1]}]}],)"
      R"( "errors": []})"
      "\n");
}

TEST_F(Reduce, NoCommandReplacesItsInput) {
  const std::string before = read_file(path("x.npy"));
  save("other.npy", vector_of(Float32, {1, 2, 3}));
  create_hard_link(path("x.npy"), path("y.npy"));
  write_file(path("p.fold"), "input x: f32[2, 3]\ny = x + 1\noutput y");
  for (const char* command :
       {"reduce sum x.npy -o x.npy", "reduce sum .:x -o y.npy",
        "reduce dot other.npy --other x.npy -o x.npy", "run p.fold -i x=x.npy -o ."}) {
    EXPECT_TRUE(refuses(command, "which would be lost")) << command;
  }
  EXPECT_EQ(read_file(path("x.npy")), before);
  EXPECT_TRUE(refuses("reduce sum x.npy -o /dev/stdout --json", "which --json prints to"));
}

TEST_F(Reduce, AFailedRunLeavesNoNewFolder) {
  write_file(path("p.fold"), "input x: f32[2, 3]\ny = x + 1\noutput y");
  EXPECT_TRUE(refuses("run p.fold -i x=x.npy -o new/" + std::string(300, 'a'), "too long"));
  EXPECT_FALSE(exists(path("new")));
}

TEST_F(Reduce, NamesTheCauseAndLeavesTheOutputAlone) {
  const std::string whole = read_file(path("x.npy"));
  write_file(path("cut.npy"), whole.substr(0, whole.size() - 1));
  write_file(path("model.pt"), "\x80\x02}q\x01X\x01xxxxq\x02.");
  write_file(path("notes.txt"), "some words in a file");
  save("empty.npy", from_numbers({Float32, {0}}, {}));
  write_file(path("out.npy"), "before");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sum cut.npy", "cut.npy: it is cut short"},
      {"sum model.pt", "model.pt: it is a pickle"},
      {"sum notes.txt", "unknown format"},
      {"sum absent.npy", "absent.npy: cannot open it: No such file"},
      {"sum x.npy --axis 2", "axis 2 is out of range for shape [2, 3]"},
      {"sum x.npy --axis one", "--axis: 'one' is not an integer"},
      {"sum x.npy --device cuda:99", "cuda"},
      {"sum x.npy --strategy warp", "warp"},
      {"sum x.npy -k 2", "`k` does not apply"},
      {"sum x.npy --match y", "no tensor that matches 'y'"},
      {"sum x.npy --colour", "--colour"},
      {"total x.npy", "total"},
      {"max empty.npy", "no elements"},
      {"minmax x.npy", "give -o twice"},
      {"minmax x.npy -o out.npy", "one file"},
      {"minmax x.npy -o absent/min.npy", "absent/min.npy: cannot create it"},
      {"minmax x.npy -o -", "name /dev/stdout"},
      {"sum", "FILE is required"}};
  for (const auto& [command, words] : cases) {
    EXPECT_TRUE(refuses("reduce -o out.npy " + command, words)) << command;
    EXPECT_EQ(read_file(path("out.npy")), "before") << command;
  }
}

TEST_F(Reduce, ReportsTooLittleMemory) {
  save("wide.npy", TensorView::contiguous(nullptr, Float32, {0, std::int64_t{1} << 50}));
  EXPECT_TRUE(refuses("reduce sum wide.npy --axis 0 -o out.npy", "memory"));
  EXPECT_FALSE(exists(path("out.npy")));
}

using Program = Reduce;

TEST_F(Program, GivesHelpAndVersion) {
  EXPECT_TRUE(contains(output_of("--help"), "explain"));
  EXPECT_TRUE(contains(output_of("reduce --help"), "logsumexp"));
  EXPECT_EQ(output_of("--version"), "treefold " + std::string(version()) + "\n");
  EXPECT_TRUE(refuses("", "give a command"));
  EXPECT_TRUE(refuses("frobnicate", "unknown command 'frobnicate'; use reduce, "));
}

TEST_F(Program, ListsDevices) {
  EXPECT_TRUE(contains(output_of("devices"), "\ncpu "));
  const auto listed = json_of("devices")["devices"].items();
  ASSERT_EQ(listed.size(), devices().size());
  EXPECT_EQ(listed[0]["name"].string(), device_info({}).name);
}

TEST_F(Program, ChecksDevices) {
  const auto listed = json_of("devices --check")["devices"].items();
  EXPECT_EQ(listed[0]["check"]["failures"].items().size(), 0);
  EXPECT_TRUE(contains(output_of("devices --check"), "ready; 12 of 12 checks passed"));
}

TEST_F(Program, ExplainsAFileOrAShape) {
  const serial::Field rows = json_of("explain sum x.npy --axis 1 --strategy unit");
  EXPECT_EQ(rows["layout_class"].string(), "rows");
  EXPECT_EQ(rows["strategy"].string(), "unit");
  EXPECT_EQ(rows["origin"].string(), "forced");
  EXPECT_FALSE(rows["source"].string().empty());

  const std::string text =
      output_of("explain mean --shape 4096x512 --input-dtype bfloat16 --axis 0");
  EXPECT_TRUE(contains(text, "columns")) << text;
  EXPECT_TRUE(contains(text, R"({"NumericFloat":["BF16",{"MeanDim":)")) << text;
  EXPECT_TRUE(json_of("explain var --shape 8")["ir"].items().empty());
  for (const std::string op : {"dot", "log_prob"}) {
    EXPECT_EQ(json_of("explain " + op + " --shape 4,8")["results"].items(1)[0]["shape"].shape(),
              Dims{4});
  }
  EXPECT_TRUE(refuses("explain sum", "give a file, or --shape"));
}

}  // namespace
}  // namespace treefold::test
