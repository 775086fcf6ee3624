// Safetensors files and archives.
#include "io/files_fixture.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

using enum DType;

TEST_F(Files, ReadsWhatTheSafetensorsPackageWrote) {
  const io::Listing listing = io::list_tensors(CORPUS "/safetensors/types.safetensors");
  ASSERT_EQ(names_of(listing),
            (Names{"bfloat16", "empty", "float8_e4m3fn", "float8_e5m2", "scalar"}));
  for (const int i : {0, 2, 3}) {
    const io::StoredTensor& tensor = listing.tensors[i];
    EXPECT_TRUE(same_bits(vector_of(parse_dtype(tensor.name()), {1.5, -2}), tensor.map()));
  }
  EXPECT_EQ(listing.tensors[1].map().shape(), (Dims{2, 0}));
  EXPECT_TRUE(same_bits(from_numbers({Int64, {}}, {7}), listing.tensors[4].map()));
}

TEST_F(Files, AnUnalignedTensorIsReducedWhereItLies) {
  const std::array values{1.5F, -2.5F};
  std::string header = member("a", "U8", "[1]", "[0,1]") + "," + member("b", "F32", "[2]", "[1,9]");
  header.resize(126, ' ');
  const std::string data = "x" + std::string(reinterpret_cast<const char*>(values.data()), 8);
  const Tensor b =
      io::load(put("odd.safetensors", safetensors_bytes(header, data)), {.match = {"b"}});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(b.data()) % 2, 1U);
  EXPECT_EQ(*sum(b).data<float>(), -1);
}

TEST_F(Files, BadOffsetsRefuseTheFile) {
  const std::string first = member("a", "U8", "[2]", "[0,2]") + ",";
  const std::vector<std::pair<std::string, std::string>> cases{
      {member("b", "U8", "[3]", "[1,4]"), "'a' and 'b' overlap"},
      {member("b", "U8", "[3]", "[2,5]"), "cut short"},
      {member("b", "U8", "[1]", "[3,4]"), "before 'b' belong to no tensor"},
      {member("b", "U8", "[1]", "[2,3]"), "last 1 bytes belong to no tensor"},
      {member("b", "U8", "[2]", "[4,2]"), "the end comes before the start"},
      {member("b", "U8", "[2]", "[2,18446744073709551615]"), "too large"},
      {member("a", "U8", "[2]", "[2,4]"), "\"a\" is repeated"}};
  for (const auto& [second, words] : cases) {
    const io::Listing listing =
        io::list_tensors(put("m.safetensors", safetensors_bytes(first + second, "abcd")));
    expect_problems(listing, {words});
    EXPECT_TRUE(listing.tensors.empty());
  }
  expect_problems(io::list_tensors(put("m.safetensors", little_endian(1ULL << 62, 8) + "{}")),
                  {"the limit is"});
}

TEST_F(Files, ABadTensorIsNamedAndTheRestAreListed) {
  const fs::path file =
      put("m.safetensors", safetensors_bytes(member("a", "F8_E8M0", "[1]", "[0,1]") + "," +
                                                 member("b", "U8", "[1]", "[1,2]") + "," +
                                                 member("c", "F32", "[1]", "[2,3]"),
                                             "abc"));
  const io::Listing listing = io::list_tensors(file);
  EXPECT_EQ(names_of(listing), Names{"b"});
  expect_problems(listing, {"tensor 'a': unsupported type F8_E8M0", "takes 4 bytes"});
  const io::Listing with_foreign = io::list_tensors(file, {.foreign_types = true});
  ASSERT_EQ(names_of(with_foreign), (Names{"a", "b"}));
  EXPECT_EQ(with_foreign.tensors[0].type_name(), "float8_e8m0fnu");
  expect_problems(io::list_tensors(file, {.match = {"[b]"}}), {});
}

TEST_F(Files, ReadsArchivesThatNumPyWrote) {
  for (const std::string name : {"stored", "deflated", "zip64"}) {
    const io::Listing listing = io::list_tensors(CORPUS "/npz/" + name + ".npz");
    ASSERT_EQ(names_of(listing), (Names{"a", "b"})) << name;
    EXPECT_TRUE(
        same_bits(from_numbers({Float32, {2, 3}}, {0, 1, 2, 3, 4, 5}), listing.tensors[0].map()));
    EXPECT_TRUE(same_bits(from_numbers({Int64, {}}, {7}), listing.tensors[1].map()));
  }
}

TEST_F(Files, ADamagedMemberFailsItsCrc) {
  std::string bytes = read_file(CORPUS "/npz/stored.npz");
  bytes[bytes.find("\x93NUMPY") + 130] ^= 1;
  const io::Listing listing = io::list_tensors(put("m.npz", bytes));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFormat, "m.npz: tensor 'a': its data is damaged",
                         [&] { listing.tensors.at(0).map(); }));
}

TEST_F(Files, ReadsAHeaderOfFortyMebibytes) {
  const std::string header = member("a", "U8", "[1]", "[0,1]") + std::string(40 << 20, ' ');
  EXPECT_EQ(names_of(io::list_tensors(put("m.safetensors", safetensors_bytes(header, "a")))),
            Names{"a"});
}

TEST_F(Files, SaysWhatAFileIsInstead) {
  for (const char* name : {"m.safetensors", "m.npy", "m.npz"}) {
    for (const char* text : {"<!DOCTYPE html>\n<html>", "\xef\xbb\xbf\r\n<html>", "Denied",
                             R"({"error":{"code": 403}})"}) {
      expect_problems(io::list_tensors(put(name, text)), {"file, but text that starts with"});
    }
    expect_problems(io::list_tensors(put(name, std::string(100, '\0'))), {"does not start like"});
  }
  expect_problems(io::list_tensors(put("lfs.safetensors", "version https://git-lfs")),
                  {"git lfs pull"});
  expect_problems(io::list_tensors(put("CONFIG.JSON", "{}")), {"no weight_map"});
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "found 2 tensors ('a', 'b')",
                         [] { io::load(CORPUS "/npz/stored.npz"); }));
}

}  // namespace
}  // namespace treefold::test
