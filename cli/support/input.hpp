// Tensors that are named on the command line.
#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/json_output.hpp"
#include "treefold/io.hpp"

namespace treefold::cli {

/// Adds --match and --void-dtype.
void declare_read_options(CLI::App& app, io::ReadOptions& options);

/// Each source is PATH, or PATH:GLOB, whose pattern then replaces those of `options`. Notes and
/// problems are reported. A pattern is a problem if it matches in none of the sources that use it.
std::vector<io::Listing> list_inputs(std::span<const std::string> sources,
                                     const io::ReadOptions& options);

/// The one tensor of such a source. Throws on any problem.
io::StoredTensor find_input(const std::string& source, io::ReadOptions options = {});

/// Whether the error names the tensor's file, as those of `StoredTensor::map` do.
bool is_about(const Error& error, const io::StoredTensor& tensor);

/// Reports that a tensor could not be processed, and adds that to `problems`.
void add_problem(std::vector<io::Problem>& problems, const io::StoredTensor& tensor,
                 const Error& error);

Json problems_json(const std::vector<io::Problem>& problems);
Json skipped_json(const std::vector<io::Skipped>& skipped);

/// What a verdict does not cover, to follow it on its line: "; 1 error; not read: model.onnx".
std::string gaps_text(const std::vector<io::Problem>& problems,
                      const std::vector<io::Skipped>& skipped);

}  // namespace treefold::cli
