#include "drivers/scratch_cache.hpp"
#include "io/file_bytes.hpp"
#include "support/compare.hpp"
#include "support/tensors.hpp"
#include "treefold/audit.hpp"
#include "treefold/io.hpp"

namespace treefold::test {
namespace {

namespace fs = std::filesystem;
using enum DType;

class Npy : public testing::Test {
 protected:
  Tensor load(const std::string& bytes, const io::ReadOptions& options = {}) const {
    write_file(path, bytes);
    return io::load(path, options);
  }

  ScratchCache folder;
  fs::path path = folder.path() / "x.npy";
};

TEST_F(Npy, ReadsWhatNumPyWrote) {
  const auto seed = [](const std::string& name) { return io::load(CORPUS "/npy/" + name); };
  const std::vector<Number> values{0, 1, 2, 3, 4, 5};
  EXPECT_TRUE(same_bits(from_numbers({Float32, {2, 3}}, values), seed("v1.npy")));
  EXPECT_TRUE(same_bits(from_numbers({Int16, {2, 3}}, values), seed("v2_fortran_big.npy")));
  EXPECT_TRUE(same_bits(from_numbers({Float64, {}}, {2.5}), seed("v3_scalar.npy")));
  EXPECT_TRUE(same_bits(from_numbers({BFloat16, {6}}, values), seed("bfloat16.npy")));
  EXPECT_EQ(seed("empty.npy").view().spec(), (TensorSpec{Bool, {0, 3}}));
  EXPECT_EQ(seed("v2_fortran_big.npy").view().byte_strides, (Dims{2, 4}));  // Not a copy.
}

TEST_F(Npy, WritesEveryTypeAndLayout) {
  for (const DType type : all_dtypes) {
    for (const Dims& shape : {Dims{}, Dims{5}, Dims{0, 2}, Dims{3, 4}}) {
      const Tensor x = random_tensor({type, shape}, 1, Values::Special);
      io::save_npy(path, shape.size() == 2 ? store(x, {.order = {1, 0}, .byte_swapped = true}) : x);
      EXPECT_TRUE(same_bits(x, io::load(path, {.void_dtype = Float8E4M3FN})));
      EXPECT_EQ((fs::file_size(path) - x.view().spec().bytes()) % 64, 0U);
    }
  }
}

TEST_F(Npy, ReadsHeadersOfOtherWriters) {
  const Tensor x =
      load(npy_bytes(" {\"shape\":(1L,2L,),\t'fortran_order':False,'descr':'u1'}\r\n", "ab"));
  EXPECT_TRUE(same_bits(from_numbers({UInt8, {1, 2}}, {'a', 'b'}), x));
}

TEST_F(Npy, NamesWhatIsWrong) {
  const auto refuses = [&](const std::string& bytes, std::string_view words,
                           ErrorKind kind = ErrorKind::InvalidFormat) {
    EXPECT_TRUE(fails_with(kind, words, [&] { load(bytes); }));
  };
  refuses("", "x.npy: the file is empty");
  refuses(npy_bytes(npy_dict("'<f4'", "(2,)"), "1234567"), "needs 8 bytes of data, and it has 7");
  refuses(npy_bytes(npy_dict("'<f4'", "(-1,)")), "a length from 0");
  refuses(npy_bytes(npy_dict("'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)")), "limit of 16 axes");
  refuses(npy_bytes(npy_dict("'<f4'", "(4294967296, 4294967296)")), "4294967296",
          ErrorKind::InvalidArgument);
  refuses(npy_bytes("{'descr': '<f4'}"), "it needs descr, fortran_order and shape");
  refuses(npy_bytes(std::string(70000, ' ')), "the limit is 65536");
  refuses("\x93NUMPY\4" + std::string(20, '\0'), "version 4.0");
  refuses(npy_bytes(npy_dict("'|O'", "(1,)")), "pickled", ErrorKind::InvalidType);
  refuses(npy_bytes(npy_dict("'<c8'", "(0,)")), "'c8' (complex)", ErrorKind::InvalidType);
  refuses(npy_bytes(npy_dict("[('a', '<f4')]", "(1,)")), "structured", ErrorKind::InvalidType);
  refuses(npy_bytes(npy_dict("'<V1'", "(1,)"), "a"), "float8_e4m3fn", ErrorKind::InvalidType);
}

TEST_F(Npy, ListsEveryArrayOfAFile) {
  const std::string array = npy_bytes(npy_dict("'u1'", "(2,)"), "ab");
  write_file(path, array + npy_bytes(npy_dict("'u1'", "(1,)"), "c"));
  EXPECT_TRUE(same_bits(vector_of(UInt8, {'c'}), io::load(path, {.match = {"x#2"}})));
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFormat, "'x#2': it is cut short",
                         [&] { load(array + array.substr(0, array.size() - 1)); }));
  EXPECT_TRUE(same_bits(vector_of(UInt8, {'a', 'b'}), load(array + "junk")));
  EXPECT_EQ(io::list_tensors(path).skipped.size(), 1U);
}

TEST_F(Npy, NoticesAFileThatChangedAfterListing) {
  io::save_npy(path, vector_of(Int8, {1, 2}));
  const io::StoredTensor stored = io::find_tensor(path);
  fs::resize_file(path, 10);
  EXPECT_TRUE(fails_with(ErrorKind::Io, "changed size", [&] { stored.map(); }));
  EXPECT_TRUE(fails_with(ErrorKind::Io, "changed size", [&] { statistics(stored); }));
}

}  // namespace
}  // namespace treefold::test
