#include "support/input.hpp"

#include <algorithm>

#include "support/console.hpp"
#include "support/parsed_option.hpp"
#include "support/text.hpp"

namespace treefold::cli {
namespace {

// A folder may hold any number of other files. --json lists all that were skipped.
constexpr std::size_t max_notes_shown = 20;
constexpr std::size_t max_skipped_shown = 8;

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
  const std::size_t shown = std::min(listing.notes.size(), max_notes_shown);
  for (std::size_t i = 0; i < shown; ++i) report("note: " + listing.notes[i]);
  if (shown < listing.notes.size())
    report(fmt::format("and {} more notes", listing.notes.size() - shown));
  if (listing.tensors.empty() && listing.problems.empty()) {
    report("note: " + nothing_in(source, listing.unmatched));
  }
  for (const io::Problem& problem : listing.problems) report(problem.error.what());
}

}  // namespace

void declare_read_options(CLI::App& app, io::ReadOptions& options) {
  app.add_option("--match", options.match, "Read only tensors whose names match; may be repeated")
      ->type_name("GLOB");
  add_parsed(app, "--void-dtype", options.void_dtype,
             "The type of .npy arrays that are stored as raw bytes")
      ->type_name("TYPE");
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
    list.push_back(
        Json{{"file", file.native()}, {"tensor", or_null(tensor)}, {"message", error.what()}});
  }
  return list;
}

Json skipped_json(const std::vector<io::Skipped>& skipped) {
  Json list = Json::array();
  for (const auto& [file, tensor, reason] : skipped) {
    list.push_back(Json{{"file", file.native()}, {"tensor", or_null(tensor)}, {"reason", reason}});
  }
  return list;
}

std::string gaps_text(const std::vector<io::Problem>& problems,
                      const std::vector<io::Skipped>& skipped) {
  std::string text = problems.empty() ? "" : "; " + count_text(std::ssize(problems), "error");
  std::vector<std::string> names;
  for (const auto& [file, tensor, reason] : skipped) {
    if (names.size() < max_skipped_shown)
      names.push_back(file.string() + (tensor ? ":" + *tensor : ""));
  }
  if (!names.empty()) text += "; not read: " + printable(joined(names));
  if (names.size() < skipped.size())
    text += fmt::format(" and {} more", skipped.size() - names.size());
  return text;
}

}  // namespace treefold::cli
