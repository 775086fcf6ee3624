// treefold tune
#include "cli/program.hpp"

namespace treefold::test {
namespace {

class TuneCommand : public ProgramTest {
 protected:
  std::string origin() { return json_of("explain sum --shape 60,900 --axis 1")["origin"].string(); }
  std::size_t stored() { return json_of("tune --list")["records"].items().size(); }
};

TEST_F(TuneCommand, TunesListsExportsClearsAndImports) {
  EXPECT_TRUE(contains(output_of("tune sum --shape 64,1000 --axis 1 --no-store"), "not stored"));
  EXPECT_EQ(origin(), "default");
  const std::string table = output_of("tune sum --shape 64,1000 --axis 1");
  EXPECT_TRUE(contains(table, "won") && contains(table, " us")) << table;
  EXPECT_EQ(origin(), "tuned");
  EXPECT_TRUE(contains(output_of("tune --list"), "rows 64 x 1024"));

  EXPECT_EQ(output_of("tune --export bundle.json"), "exported 1 tuning\n");
  EXPECT_EQ(output_of("tune --clear"), "removed 1 tuning\n");
  EXPECT_EQ(origin(), "default");
  EXPECT_EQ(json_of("tune --import bundle.json")["imported"].natural(), 1);
  EXPECT_EQ(origin(), "tuned");
}

TEST_F(TuneCommand, TunesEachLineOfAFile) {
  write_file(path("calls"), R"({"op": "var", "dtype": "bfloat16", "shape": [9, 70], "axes": [0]}

{"op": "layer_norm", "cpu_shape": [4, 64], "gpu_shape": [4000, 64], "use": "a note", "k": 4}
{"op": "log_prob", "shape": [4, 200], "axes": null})");
  const auto tunings = json_of("tune --workloads calls --threads 1")["tunings"].items(3);
  EXPECT_EQ(tunings[0]["workload"].string(), "var bfloat16 [9, 70] over [0]");
  EXPECT_TRUE(contains(tunings[1]["key"].string(), "float32, float32, float32 -> float32"));
  EXPECT_EQ(stored(), 3);
}

TEST_F(TuneCommand, TunesALineWithItsOptions) {
  write_file(path("calls"), R"({"op": "norm", "shape": [70], "ord": "inf", "skip_nan": true}
{"op": "var", "shape": [70], "correction": 1, "accumulate": "float64"})");
  output_of("tune --workloads calls");
  for (const std::string call :
       {"norm --ord inf --skip-nan", "var --correction 1 --accumulate float64"}) {
    EXPECT_EQ(json_of("explain " + call + " --shape 70")["origin"].string(), "tuned") << call;
  }
}

TEST_F(TuneCommand, RefusesBadInputBeforeItStoresAnything) {
  for (const char* line :
       {R"({"op": "sum", "shape": [4], "axes": [1]})", R"({"op": "sum"})",
        R"({"op": "sum", "shape": [4], "axis": 0})", R"({"op": "sum", "shape": [1.5]})",
        R"({"op": "mode", "shape": [4]})", "[1]", "{"}) {
    write_file(path("calls"), std::string(R"({"op": "sum", "shape": [4]})") + "\n" + line);
    EXPECT_TRUE(refuses("tune --workloads calls", "calls, line 2")) << line;
  }
  EXPECT_TRUE(refuses("tune --import calls", "tuning bundle"));
  EXPECT_TRUE(refuses("tune --import absent", "cannot read absent"));
  EXPECT_TRUE(refuses("tune --export absent/bundle", "absent/bundle: cannot create it"));
  EXPECT_TRUE(refuses("tune", "give one of"));
  EXPECT_TRUE(refuses("tune sum --shape 4 --clear", "give one of"));
  EXPECT_TRUE(refuses("tune --clear --device cpu", "--device needs an OP"));
  EXPECT_TRUE(refuses("tune topk --shape 200 -k 200", "nothing to tune"));
  EXPECT_EQ(stored(), 0);
}

TEST_F(TuneCommand, SaysWhenItCannotStore) {
  write_file(path("tuning"), "a file where the folder should be");
  EXPECT_TRUE(refuses("tune sum --shape 4", "could not be stored"));
}

}  // namespace
}  // namespace treefold::test
