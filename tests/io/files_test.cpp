// Safetensors, archives, indexes and folders.
#include "drivers/scratch_cache.hpp"
#include "io/file_bytes.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/io.hpp"
#include "treefold/reduce.hpp"

namespace treefold::test {
namespace {

namespace fs = std::filesystem;
using enum DType;
using Names = std::vector<std::string>;

Names names_of(const io::Listing& listing) {
  Names names;
  for (const io::StoredTensor& tensor : listing.tensors) names.push_back(tensor.name());
  return names;
}

void expect_problems(const io::Listing& listing, const Names& words) {
  ASSERT_EQ(listing.problems.size(), words.size()) << (words.empty() ? "" : words[0]);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string message = listing.problems[i].error.what();
    EXPECT_NE(message.find(words[i]), message.npos) << message;
  }
}

class Files : public testing::Test {
 protected:
  fs::path put(const std::string& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    write_file(root / name, bytes);
    return root / name;
  }
  fs::path put_shard(const std::string& name, const std::string& tensor) const {
    return put(name, safetensors_bytes(member(tensor, "U8", "[1]", "[0,1]"), "a"));
  }

  ScratchCache folder;
  fs::path root = folder.path();
};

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

TEST_F(Files, AnIndexNamesEachFaultAndListsTheRest) {
  put_shard("outside.safetensors", "far");
  put_shard("model/one.safetensors", "w.10");
  put_shard("model/sub/two.safetensors", "w.2");
  put_shard("model/unused.safetensors", "extra");
  const std::string absolute = root / "outside.safetensors";
  const fs::path index = put("model/model.safetensors.index.json", R"({"weight_map": {
      "w.10": "one.safetensors", "w.2": "./sub/two.safetensors", "lost": "one.safetensors",
      "gone": "missing.safetensors", "far": "sub/../../outside.safetensors",
      "loop": "model.safetensors.index.json", "root": ")" + absolute + "\"}}");
  for (const fs::path& path : {index, root / "model"}) {
    const io::Listing listing = io::list_tensors(path);
    EXPECT_EQ(names_of(listing), (Names{"w.2", "w.10"}));
    expect_problems(listing, {"'../outside.safetensors' is outside its folder", "is outside",
                              "missing.safetensors: cannot open it", "it is JSON",
                              "tensor 'lost': the index lists it"});
  }
  EXPECT_NE(io::list_tensors(root / "model").notes.back().find("unused.safetensors: not read"),
            std::string::npos);
}

TEST_F(Files, AFolderGivesAllItsFiles) {
  put_shard("m-00001-of-00003.safetensors", "a");
  put_shard("m-00003-of-00003.safetensors", "same");
  fs::create_symlink(put_shard(".blobs/1", "same"), root / "other.safetensors");
  put("config.json", "{}");
  put("training_args.bin", "\x80\x02 a pickle.");
  const io::Listing listing = io::list_tensors(root);
  EXPECT_EQ(names_of(listing),
            (Names{"a", "m-00003-of-00003.safetensors:same", "other.safetensors:same"}));
  expect_problems(listing, {"m-00002-of-00003.safetensors: cannot open it"});
  EXPECT_EQ(listing.notes.size(), 1U);
}

TEST_F(Files, SaysWhyThereIsNothingToRead) {
  put("torch/pytorch_model.bin", "\x80\x02 a pickle.");
  expect_problems(io::list_tensors(root / "torch"), {"safetensors.torch.save_file"});
  put("none/README", "");
  expect_problems(io::list_tensors(root / "none"), {"the folder has no"});
  expect_problems(io::list_tensors(put("lfs.safetensors", "version https://git-lfs")),
                  {"git lfs pull"});
  expect_problems(io::list_tensors(put("CONFIG.JSON", "{}")), {"no weight_map"});
  EXPECT_TRUE(fails_with(ErrorKind::InvalidArgument, "found 2 tensors ('a', 'b')",
                         [] { io::load(CORPUS "/npz/stored.npz"); }));
}

}  // namespace
}  // namespace treefold::test
