// stats and diff, and the memory that they and reduce take.
#include <cmath>

#include "cli/program.hpp"
#include "io/file_bytes.hpp"
#include "support/tensors.hpp"

namespace treefold::test {
namespace {

using enum DType;

class Audit : public ProgramTest {
 protected:
  void checkpoint(const std::string& name,
                  const std::vector<std::pair<std::string, Tensor>>& tensors) {
    create_directory(path(name));
    for (const auto& [tensor_name, tensor] : tensors)
      save(name + "/" + tensor_name + ".npy", tensor);
  }
};

TEST_F(Audit, StatsPrintsAnAlignedTable) {
  checkpoint("m", {{"bias", vector_of(Int8, {0, 0})},
                   {"weight", from_numbers({BFloat16, {2, 2}}, {3, -4, INFINITY, NAN})}});
  EXPECT_EQ(
      output_of("stats m"),
      "tensor  shape   type      nan  inf  zeros  min  max  absmax   mean      std  norm  first "
      "bad\n"
      "bias    [2]     int8        0    0      2    0    0       0      0        0     0\n"
      "weight  [2, 2]  bfloat16    1    1      0   -4    3       4   -0.5      3.5     5  [1, 0]\n"
      "total                       1    1      2   -4    3       4  -0.25  2.48747     5\n"
      "2 tensors, 6 elements, 10 B\n");
}

TEST_F(Audit, StatsJsonKeepsOddNamesAndEveryDigit) {
  checkpoint("m", {{"a\"b", vector_of(Float64, {0.1, 1e300, NAN})},
                   {"c\\d", vector_of(Int64, {-3})},
                   {"e\té", vector_of(Float64, {0x1.fp1023, 0x1.fp1023})}});
  const auto tensors = json_of("stats m")["tensors"].items(3);
  EXPECT_EQ(tensors[0]["name"].string(), "a\"b");
  EXPECT_EQ(tensors[1]["name"].string(), "c\\d");
  EXPECT_EQ(tensors[2]["name"].string(), "e\té");
  EXPECT_EQ(tensors[2]["norm"].string(), "Infinity");
  const std::string text = output_of("stats m --json");
  for (const char* part : {R"("min": 0.1, "max": 1e+300,)", R"("first_bad": [2],)",
                           R"("max": -3, "absmax": 3, "mean": -3.0,)"}) {
    EXPECT_NE(text.find(part), text.npos) << part << " in " << text;
  }
}

TEST_F(Audit, StatsFailsOnlyOnWhatIsAsked) {
  checkpoint("m", {{"empty", vector_of(Float32, {})},
                   {"nan", vector_of(Float32, {NAN})},
                   {"zero", vector_of(Float32, {0, -0.0})}});
  EXPECT_EQ(treefold("stats m").status, 0);
  EXPECT_EQ(treefold("stats m --fail-on inf").status, 0);
  EXPECT_EQ(treefold("stats m --fail-on inf,nan").status, 1);
  EXPECT_EQ(treefold("stats m --fail-on nan,all-zero --match e*").status, 0);
  EXPECT_EQ(treefold("stats --fail-on all-zero m").err,
            "treefold: m/zero.npy: tensor 'zero' fails on all-zero\n");
  EXPECT_TRUE(refuses("stats m --fail-on nans", "unknown condition 'nans'"));
  EXPECT_TRUE(refuses("stats m --match typo", "no tensor that matches 'typo'"));
  EXPECT_TRUE(refuses("stats m --match nan --match typo", "no tensor that matches 'typo'"));
  EXPECT_EQ(treefold("stats m/nan.npy m/zero.npy --match zero --match nan").status, 0);

  const auto tensors = json_of("stats m --fail-on nan", 1)["tensors"].items(3);
  EXPECT_TRUE(tensors[1]["mean"].is<std::monostate>());
  EXPECT_EQ(tensors[1]["first_bad"].shape(), Dims{0});
  EXPECT_EQ(tensors[1]["findings"].items(1)[0].string(), "nan");
}

TEST_F(Audit, ReduceTakesEachTensorOfACheckpoint) {
  checkpoint("m", {{"a", vector_of(Int8, {1, 2})}, {"b", vector_of(Float16, {0.5})}});
  EXPECT_EQ(output_of("reduce sum m"), "a sum: 3\nb sum: 0.5\n");
  EXPECT_EQ(output_of("reduce dot m --match a --other m:a"), "5\n");
  EXPECT_TRUE(refuses("reduce sum m -o out.npy", "choose one with --match"));
}

TEST_F(Audit, AFileWithoutTensorsPassesNoGate) {
  write_file(path("m.safetensors"), safetensors_bytes("", ""));
  EXPECT_EQ(json_of("stats m.safetensors")["total"]["tensors"].natural(), 0U);
  EXPECT_TRUE(refuses("reduce sum m.safetensors", "it has no tensor"));
  save("sound.npy", vector_of(Float32, {1}));
  EXPECT_TRUE(refuses("stats . --fail-on nan", "m.safetensors: it has no tensor to check"));
}

TEST_F(Audit, GatesReadSubfoldersAndSayWhatTheyDidNotRead) {
  for (const std::string model : {"a", "b"}) {
    checkpoint(model, {{"w", vector_of(Float32, {1})}});
    checkpoint(model + "/2_Dense", {{"w", vector_of(Float32, {model == "a" ? 1 : NAN})}});
  }
  write_file(path("a/model.onnx"), "?");
  EXPECT_EQ(treefold("stats b --fail-on nan").status, 1);
  EXPECT_EQ(treefold("diff a b").status, 1);
  EXPECT_TRUE(output_of("stats a --fail-on nan").ends_with("8 B; not read: a/model.onnx\n"));
  EXPECT_TRUE(contains(output_of("diff a a"), "equal: 2; not read: a/model.onnx"));
  for (const char* command : {"stats a", "diff b a --match w"}) {
    EXPECT_EQ(json_of(command)["skipped"].items(1)[0]["file"].string(), "a/model.onnx");
  }
}

TEST_F(Audit, GatesAccountForEveryByteOfAnNpyFile) {
  const auto array = [](const char* data) { return npy_bytes(npy_dict("'<f2'", "(1,)"), data); };
  write_file(path("a.npy"), array("11") + array("22"));
  write_file(path("b.npy"), array("11") + array("22"));
  EXPECT_EQ(treefold("diff a.npy b.npy").status, 0);
  for (const std::string& rest : {array("23"), std::string(), std::string("junk")}) {
    write_file(path("b.npy"), array("11") + rest);
    EXPECT_EQ(treefold("diff a.npy b.npy").status, 1);
  }
  EXPECT_TRUE(refuses("stats b.npy --fail-on nan", "its last 4 bytes are no array"));
  write_file(path("b.npy"), array("11") + array("\xff\xff"));
  EXPECT_EQ(treefold("stats b.npy --fail-on nan").status, 1);
}

TEST_F(Audit, DiffComparesTheElementsOfAnyType) {
  struct Case {
    const char* type;
    const char* shape;
    std::uint64_t differing;
    Dims first;
  };
  // The two differ in the top bit of byte 9, and in all of byte 10.
  std::string other(24, '\0');
  other[9] = '\x80';
  other[10] = '\xff';
  for (const auto& [type, shape, differing, first] :
       {Case{"F8_E8M0", "[24]", 2, {9}}, Case{"F4", "[6,8]", 3, {2, 3}},
        Case{"F6_E2M3", "[32]", 2, {13}}, Case{"C64", "[3]", 1, {1}},
        Case{"F3_FUTURE", "[64]", 2, {9}}}) {
    const std::string header = member("w", type, shape, "[0,24]");
    write_file(path("a.safetensors"), safetensors_bytes(header, std::string(24, '\0')));
    write_file(path("b.safetensors"), safetensors_bytes(header, other));
    EXPECT_EQ(treefold("diff b.safetensors b.safetensors").status, 0) << type;
    const serial::Field found =
        json_of("diff a.safetensors b.safetensors", 1)["tensors"].items(1)[0];
    EXPECT_EQ(found["differing"].natural(), differing) << type;
    EXPECT_EQ(found["first"].shape(), first) << type;
    EXPECT_TRUE(found["max_abs"].is<std::monostate>());
  }
  EXPECT_TRUE(refuses("stats a.safetensors", "unsupported type F3_FUTURE"));
}

TEST_F(Audit, StatsReportsTheOtherFilesAfterABadOne) {
  save("good.npy", vector_of(Float32, {NAN}));
  write_file(path("cut.safetensors"), safetensors_bytes(member("a", "U8", "[2]", "[0,2]"), "a"));
  const serial::Field report = json_of("stats cut.safetensors good.npy --fail-on nan", 2);
  EXPECT_EQ(report["tensors"].items(1)[0]["name"].string(), "good");
  EXPECT_TRUE(contains(report["errors"].items(1)[0]["message"].string(),
                       "cut.safetensors: it is cut short"));
}

TEST_F(Audit, ControlCharactersNeverReachTheTerminal) {
  const std::string name = R"(\u001b[2J\n\u0000\u009b\u202e\u007f\"é)";
  write_file(path("m.safetensors"), safetensors_bytes(member(name, "U8", "[1]", "[0,1]") + "," +
                                                          member(name + "2", "C64", "[]", "[1,9]"),
                                                      "123456789"));
  save("\xff\x1b.npy", vector_of(Int8, {1}));
  for (const std::string command : {"stats .", "diff . .", "reduce sum ."}) {
    for (const std::string format : {"", " --json"}) {
      const Outcome outcome = treefold(command + format);
      for (const char* raw : {"\x1b", "\x7f", "\xc2\x9b", "\xe2\x80\xae", "\xff", "J\n"}) {
        EXPECT_FALSE(contains(outcome.out + outcome.err, raw)) << command << format;
      }
      EXPECT_TRUE(contains(outcome.out, "é")) << command << format;
    }
  }
  EXPECT_EQ(json_of("stats m.safetensors", 2)["tensors"].items(1)[0]["name"].string(),
            std::string("\x1b[2J\n") + '\0' + "\xc2\x9b\xe2\x80\xae\x7f\"é");
}

TEST_F(Audit, DiffGivesEachOutcome) {
  const Tensor one = vector_of(Float32, {1, 1});
  checkpoint("a", {{"equal", one}, {"moved", one}, {"old", one}, {"shape", one}, {"type", one}});
  checkpoint("b", {{"equal", one},
                   {"moved", vector_of(Float32, {1, 1.5})},
                   {"new", one},
                   {"shape", vector_of(Float32, {1})},
                   {"type", vector_of(Float16, {1, 1})}});
  const serial::Field report = json_of("diff a b", 1);
  std::string statuses;
  for (const auto& tensor : report["tensors"].items()) statuses += tensor["status"].string() + " ";
  EXPECT_EQ(statuses, "equal differs only_in_a shape_differs type_differs only_in_b ");
  const serial::Field moved = report["tensors"].items()[1];
  EXPECT_EQ(moved["max_ulp"].natural(), 1U << 22);
  EXPECT_EQ(moved["first"].shape(), Dims{1});
  EXPECT_TRUE(contains(treefold("diff a b").out, "float32 [2] -> float16 [2]"));

  EXPECT_TRUE(json_of("diff a b --match eq*")["equal"].boolean());
  EXPECT_EQ(treefold("diff a b --match old").status, 1);
  EXPECT_EQ(treefold("diff a/old.npy b/new.npy").status, 0);
  EXPECT_EQ(treefold("diff a:old b:moved").status, 1);
  EXPECT_TRUE(refuses("diff a b --match typo", "no tensor that matches"));
}

TEST_F(Audit, DiffDoesNotCallAnUnreadableTensorMissing) {
  const Tensor one = vector_of(Float32, {1});
  checkpoint("a", {{"x", one}, {"y", one}});
  checkpoint("b", {{"x", one}, {"y", one}});
  resize_file(path("b/y.npy"), 20);
  const auto tensors = json_of("diff a b", 2)["tensors"].items(2);
  EXPECT_EQ(tensors[0]["status"].string(), "equal");
  EXPECT_EQ(tensors[1]["status"].string(), "unreadable");
}

TEST_F(Audit, ResidentMemoryStaysBelowTheFileSize) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's own memory would count";
#endif
  for (const bool fortran : {false, true}) {
    const std::string header = npy_bytes(npy_dict("'<f8'", "(6000, 7000)", fortran));
    write_file(path("x.npy"), header);
    resize_file(path("x.npy"), header.size() + std::size_t{8} * 6000 * 7000);
    for (const char* command : {"stats x.npy", "diff x.npy x.npy", "reduce sum x.npy",
                                "reduce sum x.npy --axis 0", "reduce topk x.npy -k 2"}) {
      const Outcome outcome = treefold(command);
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_LT(outcome.peak_resident_bytes, 256 << 20) << command << (fortran ? ", Fortran" : "");
    }
  }
}

}  // namespace
}  // namespace treefold::test
