#include "support/input.hpp"

#include <algorithm>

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

std::string nothing_in(const std::string& path, std::span<const std::string> patterns) {
  return path + ": it has no tensor" +
         (patterns.empty() ? "" : " that matches '" + patterns[0] + "'");
}

void add_unmatched(io::Listing& listing, const std::string& path,
                   std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    const Error error(ErrorKind::InvalidArgument, nothing_in(path, {&pattern, 1}));
    listing.problems.push_back({path, std::nullopt, error});
  }
}

void report_listing(const io::Listing& listing, const std::string& source) {
  for (const std::string& note : listing.notes) report("note: " + note);
  if (listing.tensors.empty() && listing.problems.empty()) {
    report("note: " + nothing_in(source, listing.unmatched));
  }
  for (const io::Problem& problem : listing.problems) report(problem.error.what());
}

}  // namespace

void declare_read_options(Arguments& arguments, io::ReadOptions& options) {
  arguments.option("--match", "GLOB", "Read only tensors whose names match; may be repeated",
                   options.match);
  arguments.option("--void-dtype", "TYPE", "The type of .npy arrays that are stored as raw bytes",
                   options.void_dtype);
}

std::vector<io::Listing> list_inputs(std::span<const std::string> sources,
                                     const io::ReadOptions& options) {
  std::vector<io::Listing> listings;
  std::vector<std::string> unmatched = options.match;
  std::optional<std::size_t> last_to_use_match;
  for (const std::string& source : sources) {
    io::ReadOptions own = options;
    const std::string path = take_pattern(source, own);
    io::Listing& listing = listings.emplace_back(io::list_tensors(path, own));
    if (!listing.problems.empty()) listing.unmatched.clear();  // What is unreadable may match.
    if (path != source) {
      add_unmatched(listing, path, listing.unmatched);
      continue;
    }
    std::erase_if(unmatched, [&](const std::string& pattern) {
      return std::ranges::count(listing.unmatched, pattern) == 0;
    });
    last_to_use_match = listings.size() - 1;
  }
  if (const auto last = last_to_use_match)
    add_unmatched(listings[*last], sources[*last], unmatched);
  for (std::size_t i = 0; i < listings.size(); ++i) report_listing(listings[i], sources[i]);
  return listings;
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
