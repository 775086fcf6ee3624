// Where a saved file goes, and what a failure leaves.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "core/file.hpp"
#include "io/files_fixture.hpp"

namespace treefold::test {
namespace {

class Save : public Files {
 protected:
  std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(root), {}); }

  fs::path path = put("x.npy", "before");
  Tensor small = vector_of(DType::Int8, {1});
  Tensor large = random_tensor({DType::Int8, {1 << 17}}, 1);
};

TEST_F(Save, AFailedWriteLeavesEveryFileAsItWas) {
  const std::array<io::NpyFile, 2> files{{{path, small}, {root / "large.npy", large}}};
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const auto failed =
      fails_with(ErrorKind::Io, "large.npy: cannot write", [&] { io::save_npy(files); });
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(failed);
  EXPECT_EQ(read_file(path), "before");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Save, AFailedRenameUndoesTheOthers) {
  // The pipe is written after the drafts and before their renaming, and holds the
  // writer until then.
  fs::create_directory(root / "gone");
  ASSERT_EQ(mkfifo((root / "pipe").c_str(), 0600), 0);
  const std::jthread reader([&] {
    std::ifstream pipe(root / "pipe");
    fs::remove_all(root / "gone");
    pipe.ignore(std::numeric_limits<std::streamsize>::max());
  });
  const std::array<io::NpyFile, 4> files{{{path, small},
                                          {root / "new.npy", small},
                                          {root / "gone/x.npy", small},
                                          {root / "pipe", large}}};
  EXPECT_TRUE(fails_with(ErrorKind::Io, "gone/x.npy: cannot create", [&] { io::save_npy(files); }));
  EXPECT_EQ(read_file(path), "before");
  EXPECT_EQ(file_count(), 2);
}

TEST_F(Save, WritesThroughALinkAndKeepsPermissions) {
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path, root / "link.npy");
  io::save_npy(root / "link.npy", small);
  EXPECT_TRUE(same_bits(small, io::load(path)));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(file_count(), 2);
}

TEST_F(Save, WritesThroughLinksThatDangle) {
  fs::create_directory(root / "sub");
  fs::create_symlink("sub/second", root / "first");
  fs::create_symlink("../target", root / "sub/second");
  io::save_bytes(root / "first", "text");
  EXPECT_TRUE(fs::is_symlink(root / "first") && fs::is_symlink(root / "sub/second"));
  EXPECT_EQ(read_file(root / "target"), "text");

  fs::create_symlink("loop", root / "loop");
  EXPECT_TRUE(fails_with(ErrorKind::Io, "form a loop", [&] { io::save_bytes(root / "loop", ""); }));
  EXPECT_TRUE(fails_with(ErrorKind::Io, "a folder", [&] { io::save_bytes(root / "sub", ""); }));
}

TEST_F(Save, ADescriptorIsWrittenWhereItStands) {
  const File log(::open(path.c_str(), O_WRONLY));
  log.write("1");
  const std::string number = std::to_string(log.descriptor());
  fs::create_symlink("/dev/fd/" + number, root / "link");
  io::save_bytes(root / "link", "2");
  io::save_bytes("/proc/self/fd/" + number, "3");
  log.write("4");
  EXPECT_EQ(read_file(path), "1234re");

  const std::array<io::NpyFile, 2> files{{{root / "link", small}, {root / "absent/x", small}}};
  EXPECT_TRUE(fails_with(ErrorKind::Io, "absent/x", [&] { io::save_npy(files); }));
  const File input = File::open(path);
  EXPECT_TRUE(fails_with(ErrorKind::Io, "only for reading", [&] {
    io::save_bytes("/dev/fd/" + std::to_string(input.descriptor()), "5");
  }));
  EXPECT_EQ(read_file(path), "1234re");
}

TEST_F(Save, AFileIsKnownUnderEachOfItsNames) {
  fs::create_hard_link(path, root / "hard");
  fs::create_symlink(path, root / "soft");
  fs::create_directory_symlink(".", root / "here");
  fs::create_symlink("new", root / "dangling");
  const ErrorKind kind = ErrorKind::InvalidArgument;
  for (const char* name : {"x.npy", "./x.npy", "hard", "soft", "here/x.npy"}) {
    const std::array other{root / name};
    EXPECT_TRUE(fails_with(kind, "is the input", [&] { io::check_outputs(other, {&path, 1}); }));
    EXPECT_TRUE(
        fails_with(kind, "one file", [&] { io::check_outputs(std::array{path, other[0]}, {}); }));
  }
  EXPECT_TRUE(fails_with(kind, "one file", [&] {
    io::check_outputs(std::array{root / "dangling", root / "here/new"}, {});
  }));
  EXPECT_NO_THROW(io::check_outputs(std::array<fs::path, 2>{"/dev/null", "/dev/null"}, {&path, 1}));
}

}  // namespace
}  // namespace treefold::test
