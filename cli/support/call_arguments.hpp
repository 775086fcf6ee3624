// The flags of a reduction. They derive from the tables in <treefold/tables.hpp>, so a new op or
// option needs no change here.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "treefold/io.hpp"
#include "treefold/options.hpp"
#include "treefold/program.hpp"

namespace treefold::cli {

/// The op and options of a reduction, for each command that takes one.
class CallArguments {
 public:
  /// Adds the positional OP, and a flag for each option.
  void declare(CLI::App& app);

  Reduction op() const { return op_; }

  /// Maps the files of --where and the like, which stay mapped as long as this object lives.
  ReduceOptions load_options(const io::ReadOptions& read_options);

  /// The files that `load_options` mapped.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  Reduction op_ = Reduction::Sum;
  ReduceOptions options_;
  std::map<std::string_view, std::string> sources_;  ///< By tensor option. Empty if not given.
  std::vector<Tensor> mapped_;
  std::vector<std::filesystem::path> files_;
};

/// The input of a command that needs only its layout: a file, or --shape and --input-dtype.
class LayoutArguments {
 public:
  /// Adds the optional positional FILE, so it comes after `CallArguments::declare`.
  void declare(CLI::App& app);

  const io::ReadOptions& read_options() const { return read_options_; }

  /// Without a file, the tensor is dense and its data is null.
  Tensor load() const;

 private:
  std::optional<std::string> source_;
  std::optional<Dims> shape_;
  std::optional<DType> dtype_;
  io::ReadOptions read_options_;
};

/// Adds --device, --threads and the other flags that say how a program runs.
void declare_execution_options(CLI::App& app, ProgramOptions& options);

/// For a command that reads no elements: makes up each tensor that the op requires and `options`
/// lacks, such as the second factor of `dot`. They are dense, and their data is null.
ReduceOptions with_stand_ins(Reduction op, const TensorView& x, ReduceOptions options);

}  // namespace treefold::cli
