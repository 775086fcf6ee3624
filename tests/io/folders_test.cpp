// Indexes, series of shards and folders.
#include "io/files_fixture.hpp"

namespace treefold::test {
namespace {

using Folders = Files;

std::string index_of(const std::string& weight_map) {
  return R"({"weight_map": {)" + weight_map + "}}";
}

Names skipped_in(const io::Listing& listing) {
  Names names;
  for (const io::Skipped& skipped : listing.skipped) {
    names.push_back(skipped.file.filename().string() +
                    (skipped.tensor ? ":" + *skipped.tensor : ""));
  }
  return names;
}

TEST_F(Folders, AnIndexNamesEachFaultAndListsTheRest) {
  put_shard("outside.safetensors", "far");
  put_shard("model/one.safetensors", "w.10");
  put_shard("model/sub/two.safetensors", "w.2");
  const std::string absolute = root / "outside.safetensors";
  const fs::path index = put("model/model.safetensors.index.json", index_of(R"(
      "w.10": "one.safetensors", "w.2": "./sub/two.safetensors", "lost": "one.safetensors",
      "gone": "missing.safetensors", "far": "sub/../../outside.safetensors",
      "loop": "model.safetensors.index.json", "root": ")" + absolute + "\""));
  for (const fs::path& path : {index, root / "model", root / "model/"}) {
    const io::Listing listing = io::list_tensors(path);
    EXPECT_EQ(names_of(listing), (Names{"w.2", "w.10"}));
    expect_problems(listing, {"'../outside.safetensors' is outside its folder", "is outside",
                              "missing.safetensors: the shard is missing", "it is JSON",
                              "tensor 'lost': the index lists it"});
  }
}

TEST_F(Folders, AnIndexIsFoundUnderAnyOfItsNames) {
  put_shard("part.safetensors", "a");
  for (const char* name : {"model.safetensors.index.fp16.json", "m.fp16.safetensors.index.json",
                           "index.json", "Model.Index.JSON", "weights_index.json"}) {
    put(name, index_of(R"("a": "part.safetensors", "b": "part.safetensors")"));
    expect_problems(io::list_tensors(root), {"tensor 'b': the index lists it, but it is missing"});
    put(name, index_of(""));
    expect_problems(io::list_tensors(root), {"the index lists no tensors"});
    put(name, R"({"weight_map": {"a": "pa)");
    expect_problems(io::list_tensors(root), {"bad JSON"});
    fs::remove(root / name);
  }
}

TEST_F(Folders, OtherJsonIsIgnored) {
  put_shard("m.safetensors", "a");
  put("model_index.json", R"({"unet": ["diffusers", "UNet"], "of": {"weight_map": 1}})");
  put("pytorch_model.bin.index.json", index_of(R"("a": "pytorch_model-00001-of-00002.bin")"));
  for (const char* text : {R"({"files": ["m"]})", "[1]", "{} {}", ""}) {
    put("index.json", text);
    const io::Listing listing = io::list_tensors(root);
    EXPECT_EQ(names_of(listing), Names{"a"});
    expect_problems(listing, {});
  }
}

TEST_F(Folders, TheIndexDecidesBetweenCopiesInItsShards) {
  put("1.safetensors",
      safetensors_bytes(member("v", "U8", "[1]", "[0,1]") + "," + member("w", "U8", "[1]", "[1,2]"),
                        "ab"));
  put_shard("2.safetensors", "w");
  for (const char* name : {"model.safetensors.index.json", "index.json"}) {
    put(name, index_of(R"("v": "1.safetensors", "w": "2.safetensors")"));
    const io::Listing listing = io::list_tensors(root);
    ASSERT_EQ(names_of(listing), (Names{"v", "w"}));
    EXPECT_EQ(listing.tensors[1].file(), root / "2.safetensors");
    EXPECT_EQ(skipped_in(listing).at(0), "1.safetensors:w");
  }
}

TEST_F(Folders, EveryCopyOfAModelIsListed) {
  for (const char* file : {"1.safetensors", "1.fp16.safetensors", "whole.safetensors"}) {
    put_shard(file, "w");
  }
  put_shard("adapter.safetensors", "extra");
  put("m.safetensors.index.json", index_of(R"("w": "1.safetensors")"));
  put("m.safetensors.index.fp16.json", index_of(R"("w": "1.fp16.safetensors")"));
  EXPECT_EQ(names_of(io::list_tensors(root)),
            (Names{"extra", "m.safetensors.index.fp16.json:w", "w", "whole.safetensors:w"}));
  EXPECT_EQ(io::find_tensor(root, {.match = {"w"}}).file(), root / "1.safetensors");
}

TEST_F(Folders, AGapInASeriesIsNamed) {
  const std::vector<std::pair<Names, std::string>> cases{
      {{"m-00001-of-00003.safetensors", "m-00003-of-00003.safetensors"}, "m-00002-of-00003.safe"},
      {{"m-00001-of-00002.fp16.safetensors", "m-00001-of-00002.safetensors",
        "m-00002-of-00002.safetensors"},
       "m-00002-of-00002.fp16.safetensors"},
      {{"m.fp16-00002-of-000002.safetensors"}, "m.fp16-00001-of-000002.safetensors"},
      {{"part_1_of_2.safetensors"}, "part_2_of_2.safetensors"},
      {{"0-of-3.safetensors", "2-of-3.safetensors"}, "/1-of-3.safetensors"}};
  for (const auto& [present, missing] : cases) {
    fs::remove_all(root / "m");
    for (const std::string& name : present) put_shard("m/" + name, name);
    const io::Listing listing = io::list_tensors(root);
    EXPECT_EQ(listing.tensors.size(), present.size());
    expect_problems(listing, {missing});
  }
  put_shard("huge/m-1-of-999999999.safetensors", "a");
  EXPECT_EQ(io::list_tensors(root / "huge").problems.size(), 100U);
}

TEST_F(Folders, SubfoldersAndLinksAreFollowed) {
  put_shard("m/unet/model.safetensors", "w");
  put_shard("m/vae/a.safetensors", "w");
  fs::create_symlink(put_shard("blobs/1", "w"), root / "m/vae/b.safetensors");
  put_shard("elsewhere/deep/x.safetensors", "w");
  fs::create_directory_symlink("../elsewhere", root / "m/linked");
  fs::create_directory_symlink("..", root / "m/unet/loop");
  const io::Listing listing = io::list_tensors(root / "m");
  EXPECT_EQ(names_of(listing),
            (Names{"linked/deep/w", "unet/w", "vae/a.safetensors:w", "vae/b.safetensors:w"}));
  expect_problems(listing, {});
  EXPECT_EQ(io::list_tensors(root / "m", {.match = {"vae/w"}}).tensors.size(), 2U);

  fs::remove(root / "blobs/1");
  fs::remove_all(root / "elsewhere");
  expect_problems(io::list_tensors(root / "m"),
                  {"linked: it is a broken link", "b.safetensors: cannot open"});
}

TEST_F(Folders, WhatMayHoldWeightsAndIsNotReadIsNamed) {
  put_shard("model.safetensors", "w");
  for (const char* name :
       {"config.json", "README.md", ".git/HEAD", ".gitattributes", "._model.safetensors",
        "2_Dense/pytorch_model.bin", "onnx/model.onnx", ".old/model.safetensors"}) {
    put(name, "text");
  }
  put("weights.unheard_of", std::string("\1\0\2", 3));
  const io::Listing listing = io::list_tensors(root);
  expect_problems(listing, {});
  EXPECT_EQ(skipped_in(listing),
            (Names{".old", "weights.unheard_of", "pytorch_model.bin", "model.onnx"}));
}

TEST_F(Folders, SaysWhyThereIsNothingToRead) {
  put("torch/pytorch_model.bin", "\x80\x02 a pickle.");
  expect_problems(io::list_tensors(root / "torch"), {"safetensors.torch.save_file"});
  put("none/README", "");
  expect_problems(io::list_tensors(root / "none"), {"the folder has no"});
}

}  // namespace
}  // namespace treefold::test
