#include "support/input.hpp"

#include "support/console.hpp"

namespace treefold::cli {
namespace {

/// The longest part before a colon that exists is the path, so either part may hold colons.
std::string take_pattern(const std::string& source, io::ReadOptions& options) {
  for (std::size_t end = source.size(); end != 0 && end != source.npos;
       end = source.rfind(':', end - 1)) {
    std::error_code ignored;
    if (!std::filesystem::exists(source.substr(0, end), ignored)) continue;
    if (end < source.size()) options.match = {source.substr(end + 1)};
    return source.substr(0, end);
  }
  return source;
}

}  // namespace

void declare_read_options(Arguments& arguments, io::ReadOptions& options) {
  arguments.option("--match", "GLOB", "Read only tensors whose names match; may be repeated",
                   options.match);
  arguments.option("--void-dtype", "TYPE", "The type of .npy arrays that are stored as raw bytes",
                   options.void_dtype);
}

io::Listing list_inputs(const std::string& source, io::ReadOptions options, bool must_match) {
  const std::string path = take_pattern(source, options);
  io::Listing listing = io::list_tensors(path, options);
  if (listing.tensors.empty() && listing.problems.empty()) {
    const bool has_pattern = !options.match.empty();
    const std::string message = path + ": it has no tensor" +
                                (has_pattern ? " that matches '" + options.match[0] + "'" : "");
    if (has_pattern && (must_match || path != source)) {
      listing.problems.push_back({path, std::nullopt, {ErrorKind::InvalidArgument, message}});
    } else {
      listing.notes.push_back(message);
    }
  }
  for (const std::string& note : listing.notes) report("note: " + note);
  for (const io::Problem& problem : listing.problems) report(problem.error.what());
  return listing;
}

io::StoredTensor find_input(const std::string& source, io::ReadOptions options) {
  const std::string path = take_pattern(source, options);
  return io::find_tensor(path, options);
}

std::int64_t total_bytes(std::span<const io::StoredTensor> tensors) {
  std::int64_t bytes = 0;
  for (const io::StoredTensor& tensor : tensors) bytes += tensor.spec().bytes();
  return bytes;
}

bool is_about(const Error& error, const io::StoredTensor& tensor) {
  return std::string_view(error.what()).starts_with(tensor.file().native() + ": ");
}

void add_problem(std::vector<io::Problem>& problems, const io::StoredTensor& tensor,
                 const Error& error) {
  std::string message = error.what();
  if (!is_about(error, tensor)) {
    message = fmt::format("{}: tensor '{}': {}", tensor.file().native(), tensor.name(), message);
  }
  report(message);
  problems.push_back({tensor.file(), tensor.name(), {error.kind(), message}});
}

Json problems_json(const std::vector<io::Problem>& problems) {
  Json list = Json::array();
  for (const auto& [file, tensor, error] : problems) {
    list.push(
        Json::object({{"file", file.native()}, {"tensor", tensor}, {"message", error.what()}}));
  }
  return list;
}

}  // namespace treefold::cli
