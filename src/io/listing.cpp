// Finds the tensors under a path: in a file, behind an index, or in a folder.
#include <fnmatch.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "io/stored_tensor.hpp"

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](auto end) { return has_suffix(path.native(), end); });
}
bool is_tensor_file(const fs::path& path) {
  return has_extension(path, {".safetensors", ".npy", ".npz"});
}
bool is_pickle_file(const fs::path& path) {
  return has_extension(path, {".bin", ".pt", ".pth", ".ckpt", ".pkl"});
}
bool is_index_file(const fs::path& path) {
  return has_extension(path, {".safetensors.index.json", "/index.json"});
}

/// Judged by the name alone: model hubs keep a folder's files as links to a shared store.
bool stays_in_folder(const std::string& shard) {
  const fs::path path = fs::path(shard).lexically_normal();
  return !path.empty() && path.is_relative() && *path.begin() != ".." &&
         shard.find_first_of(std::string_view("\0\\", 2)) == shard.npos;
}

/// The files of the series that "model-00002-of-00005.safetensors" belongs to.
std::vector<fs::path> series_of(const fs::path& file) {
  constexpr std::size_t suffix_size = std::string_view("-00002-of-00005.safetensors").size();
  const std::string& name = file.native();
  const std::size_t at = name.size() - std::min(name.size(), suffix_size);
  const auto member = [&](int number, int count) {
    return fmt::format("{}-{:05}-of-{:05}.safetensors", name.substr(0, at), number, count);
  };
  int number = 0;
  int count = 0;
  // Five digits cannot overflow, and the round trip checks the rest.
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  if (std::sscanf(name.c_str() + at, "-%5d-of-%5d", &number, &count) != 2) return {};
  if (member(number, count) != name) return {};
  // Some writers count from 0, and then the total need not be the last number.
  std::error_code ignored;
  const int last = fs::exists(member(0, count), ignored) ? count - 1 : count;
  std::vector<fs::path> series;
  for (int i = 1; i <= last; ++i) series.emplace_back(member(i, count));
  return series;
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    if (!it->path().filename().native().starts_with('.')) paths.push_back(it->path());
  }
  if (error) fail(ErrorKind::Io, "cannot list it: {}", error.message());
  std::ranges::sort(paths);
  return paths;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;  // Opening it as a file will give the cause.
  return fs::is_directory(path, ignored);
}

bool fits(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

class Lister {
 public:
  explicit Lister(const ReadOptions& options) : options_(options) {
    listing_.unmatched = options.match;
  }

  Listing list(const fs::path& path) && {
    guarded(path, [&] { is_folder(path) ? add_folder(path) : add_file(path); });
    const fs::path folder = is_folder(path) ? path : path.parent_path();

    std::map<std::string_view, int> uses;
    for (const auto& tensor : found_) ++uses[tensor->entry.name];
    for (const auto& tensor : found_) {
      const std::string& name = tensor->entry.name;
      const std::string unique =
          uses[name] == 1 ? name
                          : tensor->file->path.lexically_proximate(folder).string() + ":" + name;
      if (!wanted(name) && !wanted(unique)) continue;
      listing_.tensors.emplace_back(unique, tensor);
      std::erase_if(listing_.unmatched, [&](const std::string& pattern) {
        return fits(pattern, name) || fits(pattern, unique);
      });
    }
    std::ranges::stable_sort(listing_.tensors, [](const StoredTensor& a, const StoredTensor& b) {
      return ::strverscmp(a.name().c_str(), b.name().c_str()) < 0;
    });
    return std::move(listing_);
  }

 private:
  using Names = std::set<std::string>;

  void guarded(const fs::path& file, const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      listing_.problems.push_back(problem_in(file, std::nullopt, error));
    }
  }

  bool wanted(const std::string& name) const {
    const auto fits_name = [&](const std::string& pattern) { return fits(pattern, name); };
    return options_.match.empty() || std::ranges::any_of(options_.match, fits_name);
  }

  void note(const fs::path& file, std::string_view text) {
    listing_.notes.push_back(fmt::format("{}: {}", file.native(), text));
  }

  std::vector<Entry> read_entries(const fs::path& file, Format format, std::string_view bytes) {
    if (format == Format::Npz) return read_npz(bytes, options_.void_dtype);
    if (format == Format::Safetensors) return read_safetensors(bytes);
    Entry entry = read_npy(bytes, std::ssize(bytes), options_.void_dtype);
    entry.name = file.stem();
    if (const std::int64_t rest = std::ssize(bytes) - entry.offset - entry.spec.bytes(); rest > 0) {
      note(file, fmt::format("the {} bytes after its array are not read", rest));
    }
    return {entry};
  }

  /// `expected` is what an index says that the file holds.
  void add_file(const fs::path& path, std::optional<Names> expected = {}) {
    visited_.insert(path.lexically_normal());
    const Bytes bytes = map_file(File::open(path));
    const Format format = detect_format(bytes.view, path.native());
    if (format == Format::Index) {
      if (expected) fail(ErrorKind::InvalidFormat, "an index names it as a shard, but it is JSON");
      return add_index(path, bytes.view);
    }

    const auto file = std::make_shared<const ListedFile>(ListedFile{path, std::ssize(bytes.view)});
    for (Entry& entry : read_entries(path, format, bytes.view)) {
      if (expected && expected->erase(entry.name) == 0) {
        note(path, fmt::format("the index does not list its tensor '{}'", entry.name));
      }
      if (entry.refusal) {
        add_problem(path, entry.name, *entry.refusal);
      } else {
        found_.push_back(
            std::make_shared<const StoredTensor::Impl>(StoredTensor::Impl{file, std::move(entry)}));
      }
    }
    for (const std::string& name : expected.value_or(Names{})) {
      add_problem(path, name, {ErrorKind::InvalidFormat, "the index lists it, but it is missing"});
    }
  }

  void add_problem(const fs::path& file, const std::string& tensor, const Error& cause) {
    if (wanted(tensor)) listing_.problems.push_back(problem_in(file, tensor, cause));
  }

  void add_index(const fs::path& index, std::string_view bytes) {
    std::map<std::string, Names> shards;
    for (auto& [tensor, shard] : read_index(bytes)) {
      shards[fs::path(shard).lexically_normal()].insert(std::move(tensor));
    }
    release(bytes);
    for (auto& shard : shards) {
      const fs::path path = index.parent_path() / shard.first;
      if (!stays_in_folder(shard.first)) {
        const std::string cause = fmt::format("its shard '{}' is outside its folder", shard.first);
        listing_.problems.push_back(problem_in(index, {}, {ErrorKind::InvalidFormat, cause}));
      } else if (std::ranges::any_of(shard.second, [&](auto& name) { return wanted(name); })) {
        guarded(path, [&] { add_file(path, std::move(shard.second)); });
      }
      visited_.insert(path.lexically_normal());
    }
  }

  /// Reads the indexes if there are any, else the tensor files, else says why pickles are refused.
  void add_folder(const fs::path& folder) {
    const std::vector<fs::path> paths = entries_of(folder);
    for (const auto is_chosen : {is_index_file, is_tensor_file, is_pickle_file}) {
      for (const fs::path& path : paths) {
        if (is_chosen(path) && !is_folder(path)) add_with_series(path);
      }
      if (!visited_.empty()) break;
    }
    for (const fs::path& path : paths) {
      if (is_folder(path)) {
        note(path, "subfolders are not read");
      } else if (!visited_.contains(path.lexically_normal())) {
        if (is_tensor_file(path)) note(path, "not read, since the folder's index does not name it");
        if (is_pickle_file(path)) note(path, "pickles are not read");
      }
    }
    if (visited_.empty()) {
      fail(ErrorKind::InvalidArgument, "the folder has no .safetensors, .npy or .npz file");
    }
  }

  /// A numbered shard brings its whole series, so that a missing one is noticed without an index.
  void add_with_series(const fs::path& file) {
    if (visited_.contains(file.lexically_normal())) return;
    guarded(file, [&] { add_file(file); });
    for (const fs::path& path : series_of(file)) {
      if (!visited_.contains(path.lexically_normal())) guarded(path, [&] { add_file(path); });
    }
  }

  const ReadOptions& options_;
  std::vector<std::shared_ptr<const StoredTensor::Impl>> found_;
  std::set<fs::path> visited_;
  Listing listing_;
};

}  // namespace

Listing list_tensors(const fs::path& path, const ReadOptions& options) {
  return Lister(options).list(path);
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
