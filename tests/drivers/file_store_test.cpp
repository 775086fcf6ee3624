#include "core/file_store.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "core/hash.hpp"
#include "drivers/scratch_cache.hpp"

namespace treefold::test {
namespace {

namespace fs = std::filesystem;

class Store : public testing::Test {
 protected:
  ScratchCache cache;
  FileStore store{"things", 256 << 10};
};

TEST(Hash, HasThePublishedValuesOfXxh3) {
  EXPECT_EQ(stable_hash(""), 0x2d06800538d394c2);
  EXPECT_EQ(digest(""), "99aa06d3014798d86001c324468d497f");
  EXPECT_NE(stable_hash("a", 1), stable_hash("a", 2));
}

TEST_F(Store, KeepsReplacesListsAndClears) {
  const std::string binary("a\0b\n", 4);
  EXPECT_EQ(store.read("b"), std::nullopt);
  EXPECT_TRUE(store.write("b", "old"));
  EXPECT_TRUE(store.write("b", binary));
  EXPECT_TRUE(store.write("a", ""));
  EXPECT_EQ(store.read("a"), "");
  EXPECT_EQ(store.read("b"), binary);
  ASSERT_EQ(store.entries().size(), 2);
  EXPECT_EQ(store.entries()[1].key, "b");

  write_file(cache.path() / "things/notes.txt", "not the store's");
  EXPECT_EQ(store.clear(), 2);
  EXPECT_EQ(cache.files("things"), std::vector{cache.path() / "things/notes.txt"});
}

TEST_F(Store, DamageAtAnyByteIsAMiss) {
  store.write("key", "value");
  const fs::path file = cache.files("things").at(0);
  const std::string sound = read_file(file);
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& damaged : {sound.substr(0, at), flipped, std::string(at, '\0')}) {
      write_file(file, damaged);
      EXPECT_EQ(store.read("key"), std::nullopt) << at;
    }
  }
  write_file(file, sound);
  EXPECT_EQ(store.read("key"), "value");
}

TEST_F(Store, AFileUnderAnotherNameIsNoEntry) {
  store.write("key", "value");
  const fs::path file = cache.files("things").at(0);
  fs::copy(file, file.parent_path() / digest("other"));
  fs::rename(file, file.string() + ".0123456789abcdef");
  EXPECT_EQ(store.read("other"), std::nullopt);
  EXPECT_EQ(store.read("key"), std::nullopt);
  EXPECT_TRUE(store.entries().empty());
}

TEST_F(Store, DropsWhatWasLeastRecentlyUsed) {
  store.write("favourite", "x");
  for (int i = 0; i < 200; ++i) {
    store.write(std::to_string(i), std::string(5000, 'x'));
    ASSERT_EQ(store.read("favourite"), "x") << i;
    ASSERT_LE(cache.files("things").size(), 33);
  }
  EXPECT_FALSE(store.read("0"));
  EXPECT_TRUE(store.read("199"));
}

TEST_F(Store, ReadersNeverSeeAPartOfAWrite) {
  store.write("key", std::string(9000, 'a'));
  std::vector<std::jthread> threads;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    threads.emplace_back([&, letter] {
      for (int i = 0; i < 50; ++i) {
        store.write("key", std::string(9000, letter));
        const std::string value = store.read("key").value_or("?");
        EXPECT_EQ(value, std::string(9000, value[0]));
      }
    });
  }
}

TEST_F(Store, AnUnwritableFolderWarnsOnce) {
  write_file(cache.path() / "things", "a file where the folder should be");
  testing::internal::CaptureStderr();
  EXPECT_FALSE(store.write("a", "1"));
  EXPECT_FALSE(store.write("b", "2"));
  EXPECT_EQ(store.read("a"), std::nullopt);
  EXPECT_EQ(store.clear(), 0);
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::count(printed.begin(), printed.end(), '\n'), 1) << printed;
  EXPECT_NE(printed.find(store.folder()), std::string::npos);
}

}  // namespace
}  // namespace treefold::test
