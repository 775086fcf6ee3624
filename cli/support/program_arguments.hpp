#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "treefold/program.hpp"

namespace treefold::cli {

/// The program of `run` and `plan`, and the options that change its statements or kernels.
class ProgramArguments {
 public:
  void declare(CLI::App& app);

  /// Reads, checks and, if asked to, splits the program. Errors start with its file's name.
  Program load() const;

  const std::string& file() const { return file_; }
  bool fuse() const { return fuse_; }

 private:
  std::string file_;
  std::optional<int> split_;
  std::optional<std::string> order_;
  bool fuse_ = true;
};

}  // namespace treefold::cli
