// Finds the tensors under a path. In a folder, every file that may hold weights must end up read,
// reported as a problem, or named as skipped: a check of the listing then hides nothing.
#include <algorithm>

#include "core/fail.hpp"
#include "io/collector.hpp"

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

/// Links can lead to the same folders by ever more ways, so the walk needs a bound.
constexpr int max_folders = 100'000;

bool is_folder(const fs::path& path) {
  std::error_code ignored;  // Opening it as a file will give the cause.
  return fs::is_directory(path, ignored);
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    paths.push_back(it->path());
  }
  if (error) fail(ErrorKind::Io, "cannot list it: {}", error.message());
  std::ranges::sort(paths);
  return paths;
}

/// Whether a hidden file or folder is worth a mention. Most belong to tools, such as .git, and
/// macOS keeps the attributes of each file under the same name with "._" before it.
bool hides_weights(const fs::path& path) {
  const auto is_weights = [](const fs::path& file) {
    return (is_tensor_file(file) || is_other_model_file(file)) &&
           !file.filename().native().starts_with("._");
  };
  std::error_code error;
  for (fs::recursive_directory_iterator it(path, error), end; !error && it != end;
       it.increment(error)) {
    if (is_weights(it->path())) return true;
  }
  return is_weights(path);
}

/// No list of extensions covers every format of weights, so any file that is not text may be one.
bool may_hold_weights(const fs::path& file) try {
  if (is_other_model_file(file)) return true;
  return fs::is_regular_file(file) &&
         map_file(File::open(file)).view.substr(0, 4096).find('\0') != std::string_view::npos;
} catch (const std::runtime_error&) {
  return true;
}

class FolderWalk {
 public:
  explicit FolderWalk(Collector& collector) : collector_(collector) {}

  void run(const fs::path& root) {
    visit(root);
    if (collector_.has_seen_any()) return;
    if (first_pickle_) return collector_.add_file(*first_pickle_);  // Says how to convert it.
    collector_.add_problem(
        root, {ErrorKind::InvalidArgument, "the folder has no .safetensors, .npy or .npz file"});
  }

 private:
  void visit(const fs::path& folder) {
    std::error_code ignored;
    const fs::path place = fs::canonical(folder, ignored);
    if (std::ranges::count(ancestors_, place) > 0 || folders_ > max_folders) return;
    ancestors_.push_back(place);
    try {
      if (++folders_ > max_folders) {
        fail(ErrorKind::InvalidArgument, "there are over {} folders, the limit", max_folders);
      }
      add_entries(entries_of(folder));
    } catch (const Error& error) {
      collector_.add_problem(folder, error);
    }
    ancestors_.pop_back();
  }

  void add_entries(const std::vector<fs::path>& entries) {
    std::vector<fs::path> files;
    std::vector<fs::path> subfolders;
    for (const fs::path& path : entries) {
      if (!path.filename().native().starts_with('.')) {
        (is_folder(path) ? subfolders : files).push_back(path);
      } else if (hides_weights(path)) {
        collector_.skip({path, {}, "it is hidden"});
      }
    }
    add_files(files);
    for (const fs::path& subfolder : subfolders) visit(subfolder);
  }

  void add_files(const std::vector<fs::path>& files) {
    for (const fs::path& path : files) {
      const IndexName name = index_name_of(path);
      if (name == IndexName::Possible) {
        collector_.add_possible_index(path);
      } else if (name != IndexName::None) {
        collector_.add_file(path);
      }
    }
    std::vector<fs::path> without_index;
    for (const fs::path& path : files) {
      if (collector_.has_seen(path)) continue;
      if (is_tensor_file(path)) {
        collector_.add_file(without_index.emplace_back(path));
      } else {
        pass_over(path);
      }
    }
    for (const fs::path& path : missing_shards(without_index, files)) {
      if (collector_.has_seen(path)) continue;
      collector_.add_problem(path,
                             {ErrorKind::Io, "the shard is missing from its numbered series"});
    }
  }

  void pass_over(const fs::path& file) {
    std::error_code ignored;
    if (!file.has_extension() && !fs::exists(file, ignored)) {
      collector_.add_problem(file, {ErrorKind::Io, "it is a broken link, perhaps to a subfolder"});
    } else if (may_hold_weights(file)) {
      collector_.skip(
          {file, {}, is_pickle_file(file) ? "pickles are not read" : "its format is not read"});
      if (is_pickle_file(file) && !first_pickle_) first_pickle_ = file;
    }
  }

  Collector& collector_;
  std::vector<fs::path> ancestors_;  ///< A link to one of these leads to nothing new.
  int folders_ = 0;
  std::optional<fs::path> first_pickle_;
};

}  // namespace

Listing list_tensors(const fs::path& path, const ReadOptions& options) {
  const bool folder = is_folder(path);
  Collector collector(folder ? path : path.parent_path(), options);
  folder ? FolderWalk(collector).run(path) : collector.add_file(path);
  return std::move(collector).finish();
}

StoredTensor find_tensor(const fs::path& path, const ReadOptions& options) {
  const Listing listing = list_tensors(path, options);
  if (!listing.problems.empty()) throw listing.problems[0].error;
  const std::vector<StoredTensor>& tensors = listing.tensors;
  if (tensors.empty()) {
    fail(ErrorKind::InvalidArgument, "{}: it has no tensor{}", path.native(),
         options.match.empty() ? "" : " that matches '" + options.match[0] + "'");
  }
  if (tensors.size() > 1) {
    fail(ErrorKind::InvalidArgument, "{}: found {} tensors ('{}', '{}'{}); match one by its name",
         path.native(), tensors.size(), tensors[0].name(), tensors[1].name(),
         tensors.size() > 2 ? ", ..." : "");
  }
  return tensors[0];
}

}  // namespace treefold::io
