#pragma once

#include "drivers/scratch_cache.hpp"
#include "io/file_bytes.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/io.hpp"

namespace treefold::test {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

inline Names names_of(const io::Listing& listing) {
  Names names;
  for (const io::StoredTensor& tensor : listing.tensors) names.push_back(tensor.name());
  return names;
}

inline void expect_problems(const io::Listing& listing, const Names& words) {
  ASSERT_EQ(listing.problems.size(), words.size())
      << (listing.problems.empty() ? words[0] : listing.problems[0].error.what());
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

}  // namespace treefold::test
