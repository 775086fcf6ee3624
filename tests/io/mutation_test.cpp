// A short, seeded run of what the fuzzers do at length.
#include <gtest/gtest.h>

#include <random>

#include "drivers/scratch_cache.hpp"
#include "readers.hpp"

namespace treefold::test {
namespace {

std::string mutated(std::string bytes, std::mt19937& random) {
  const std::vector<std::string> tokens{"\xff\xff\xff\xff",
                                        std::string(4, '\0'),
                                        "9223372036854775807",
                                        "-1",
                                        "0",
                                        ",",
                                        "[",
                                        "{}",
                                        "\""};
  for (unsigned edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random() % bytes.size();
    const std::string& token = tokens[random() % tokens.size()];
    switch (random() % 5) {
      case 0: bytes[at] = static_cast<char>(random()); break;
      case 1: bytes[at] = static_cast<char>(bytes[at] ^ (1 << random() % 8)); break;
      case 2: bytes.erase(at, 1 + random() % 8); break;
      case 3: bytes.insert(at, token); break;
      default: bytes.replace(at, token.size(), token);
    }
  }
  return bytes;
}

/// From memory of its exact size, so that a sanitizer sees any read past the end.
bool is_read(const fuzz::Reader& reader, std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  return fuzz::accepts(reader, {exact.data(), exact.size()});
}

TEST(Mutation, ReadersAcceptOrRefuseButNeverBreak) {
  for (const fuzz::Reader& reader : fuzz::readers()) {
    int seeds = 0;
    for (const auto& file :
         std::filesystem::directory_iterator(CORPUS "/" + std::string(reader.name))) {
      SCOPED_TRACE(file.path());
      const std::string seed = read_file(file.path());
      ++seeds;
      EXPECT_TRUE(is_read(reader, seed));
      std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
      int refused = 0;
      for (int i = 0; i < 600; ++i) refused += is_read(reader, mutated(seed, random)) ? 0 : 1;
      EXPECT_GT(refused, 0);
    }
    EXPECT_GT(seeds, 0) << reader.name;
  }
}

TEST(Mutation, EveryCutOfATensorFileIsRefused) {
  for (const fuzz::Reader& reader : fuzz::readers().first(3)) {
    for (const auto& file :
         std::filesystem::directory_iterator(CORPUS "/" + std::string(reader.name))) {
      const std::string seed = read_file(file.path());
      for (std::size_t size = 0; size < seed.size(); ++size) {
        EXPECT_FALSE(is_read(reader, seed.substr(0, size))) << file.path() << " at " << size;
      }
    }
  }
}

}  // namespace
}  // namespace treefold::test
