#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "drivers/scratch_cache.hpp"
#include "serial/field.hpp"
#include "treefold/view.hpp"

namespace treefold::test {

struct Outcome {
  int status = -1;  ///< 128 plus the signal, if one ended the program.
  std::string out;
  std::string err;
  std::int64_t peak_resident_bytes = 0;
};

/// Runs the `treefold` program in an empty folder, which is also its cache.
class ProgramTest : public testing::Test {
 protected:
  /// `command` is split at spaces.
  Outcome treefold(std::string_view command) const;

  /// The output of a command that must succeed.
  std::string output_of(std::string_view command) const;

  /// The same with --json, parsed strictly. It lives as long as the test.
  serial::Field json_of(std::string_view command, int status = 0);

  /// Whether the command exits with status 2 and says `words`.
  testing::AssertionResult refuses(std::string_view command, std::string_view words) const;

  std::filesystem::path path(std::string_view name) const { return folder_.path() / name; }
  void save(std::string_view name, const TensorView& tensor) const;

 private:
  ScratchCache folder_;
  std::vector<std::unique_ptr<serial::Value>> documents_;
};

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

}  // namespace treefold::test
