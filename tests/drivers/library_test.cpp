#include "core/library.hpp"

#include <gtest/gtest.h>

#include "drivers/scratch_cache.hpp"
#include "support/compare.hpp"

namespace treefold::test {
namespace {

TEST(Library, TakesTheFirstNameThatLoads) {
  const Library library({"libtreefold-absent.so", "libm.so.6"}, "");
  double (*floor)(double) = library["floor"];
  EXPECT_EQ(floor(2.5), 2);
  EXPECT_EQ(library.find("absent"), nullptr);
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "lacks absent", [&] { library["absent"]; }));
}

TEST(Library, LooksInTheGivenFolders) {
  const ScratchCache folder;
  std::filesystem::create_symlink(Library({"libm.so.6"}, "").path(), folder.path() / "libother.so");
  EXPECT_NE(Library({"libother.so"}, "", {folder.path()}).find("floor"), nullptr);
  const auto without_folder = [] { Library({"libother.so"}, "install other"); };
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "libother.so", without_folder));
  EXPECT_TRUE(fails_with(ErrorKind::Unavailable, "install other", without_folder));
}

}  // namespace
}  // namespace treefold::test
