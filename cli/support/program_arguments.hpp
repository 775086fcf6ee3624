#pragma once

#include <optional>
#include <string>

#include "support/arguments.hpp"
#include "treefold/program.hpp"

namespace treefold::cli {

/// The program of `run` and `plan`, and the options that change its statements or kernels.
class ProgramArguments {
 public:
  void declare(Arguments& arguments);

  /// Reads, checks and, if asked to, splits the program. Errors start with its file's name.
  Program load() const;

  bool fuse() const { return fuse_; }

 private:
  std::string file_;
  std::optional<int> split_;
  std::optional<std::string> order_;
  bool fuse_ = true;
};

}  // namespace treefold::cli
