#include "core/library.hpp"

#include <gtest/gtest.h>

#include "drivers/scratch_cache.hpp"
#include "drivers/thrown.hpp"

namespace treefold::test {
namespace {

TEST(Library, TakesTheFirstNameThatLoads) {
  const Library library({"libtreefold-absent.so", "libm.so.6"}, "");
  double (*floor)(double) = library["floor"];
  EXPECT_EQ(floor(2.5), 2);
  EXPECT_EQ(library.find("absent"), nullptr);
  EXPECT_TRUE(throws([&] { library["absent"]; }, ErrorKind::Unavailable, "lacks absent"));
}

TEST(Library, LooksInTheGivenFolders) {
  const ScratchCache folder;
  std::filesystem::create_symlink(Library({"libm.so.6"}, "").path(), folder.path() / "libother.so");
  EXPECT_NE(Library({"libother.so"}, "", {folder.path()}).find("floor"), nullptr);
  const auto without_folder = [] { Library({"libother.so"}, "install other"); };
  EXPECT_TRUE(throws(without_folder, ErrorKind::Unavailable, "libother.so"));
  EXPECT_TRUE(throws(without_folder, ErrorKind::Unavailable, "install other"));
}

}  // namespace
}  // namespace treefold::test
