#include "io/collector.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "core/fail.hpp"

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

/// Judged by the name alone: model hubs keep a folder's files as links to a shared store.
bool stays_in_folder(const std::string& shard) {
  const fs::path path = fs::path(shard).lexically_normal();
  return !path.empty() && path.is_relative() && *path.begin() != ".." &&
         shard.find_first_of(std::string_view("\0\\", 2)) == shard.npos;
}

bool fits(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

Collector::Collector(fs::path root, const ReadOptions& options)
    : root_(std::move(root)), options_(options) {
  listing_.unmatched = options.match;
}

bool Collector::has_seen(const fs::path& path) const {
  return seen_.contains(path.lexically_normal());
}

bool Collector::is_wanted(const std::string& name) const {
  const auto fits_name = [&](const std::string& pattern) { return fits(pattern, name); };
  return options_.match.empty() || std::ranges::any_of(options_.match, fits_name);
}

void Collector::add_problem(const fs::path& path, const Error& cause) {
  seen_.insert(path.lexically_normal());
  listing_.problems.push_back(problem_in(path, std::nullopt, cause));
}

void Collector::skip(const Skipped& skipped) {
  const Error reason(ErrorKind::InvalidFormat, "skipped: " + skipped.reason);
  listing_.notes.emplace_back(problem_in(skipped.file, skipped.tensor, reason).error.what());
  listing_.skipped.push_back(skipped);
}

std::shared_ptr<const Collector::Source> Collector::source_of(const fs::path& path,
                                                              Claim claim) const {
  const fs::path relative = path.lexically_proximate(root_);
  const std::string prefix =
      relative.has_parent_path() ? relative.parent_path().string() + "/" : "";
  return std::make_shared<const Source>(Source{prefix, relative, claim});
}

// ---- Files ----

Collector::Tensors Collector::read_tensors(const fs::path& path, Format format,
                                           std::string_view bytes) {
  std::vector<Entry> entries;
  if (format == Format::Npz) entries = read_npz(bytes, options_.void_dtype);
  if (format == Format::Safetensors) entries = read_safetensors(bytes);
  if (format == Format::Npy) {
    entries = read_npy_arrays(bytes, path.stem(), options_.void_dtype);
    // NumPy ignores what follows the last array, but an audit must account for every byte.
    const std::int64_t end = entries.back().end();
    if (const std::int64_t rest = std::ssize(bytes) - end; rest > 0) {
      const Error cause(ErrorKind::InvalidFormat,
                        fmt::format("its last {} bytes are no array", rest));
      Entry entry = foreign_entry({.type = "bytes"}, DType::UInt8, rest, cause);
      entry.name = fmt::format("{}#{}", entries[0].name, entries.size() + 1);
      entry.offset = end;
      options_.foreign_types ? entries.push_back(std::move(entry)) : skip({path, {}, cause.what()});
    }
  }
  if (entries.empty()) listing_.empty_files.push_back(path);

  const auto file = std::make_shared<const ListedFile>(ListedFile{path, std::ssize(bytes)});
  Tensors tensors;
  for (Entry& entry : entries) {
    tensors.push_back(
        std::make_shared<const StoredTensor::Impl>(StoredTensor::Impl{file, std::move(entry)}));
  }
  return tensors;
}

void Collector::add_file(const fs::path& path) try {
  seen_.insert(path.lexically_normal());
  const Bytes bytes = map_file(File::open(path));
  const Format format = detect_format(bytes.view, path);
  if (format == Format::Index) {
    const auto entries = read_index(bytes.view);
    if (!entries)
      fail(ErrorKind::InvalidFormat, "it is not an index of shards: it has no weight_map");
    release(bytes.view);
    return add_index(path, *entries);
  }
  const auto source = source_of(path, Claim::File);
  for (auto& tensor : read_tensors(path, format, bytes.view)) {
    found_.push_back({std::move(tensor), source});
  }
} catch (const Error& error) {
  add_problem(path, error);
}

// ---- Indexes ----

void Collector::add_possible_index(const fs::path& path) try {
  // Any other JSON is none of our business, however large or broken it is.
  const Bytes bytes = map_file(File::open(path));
  if (bytes.view.substr(0, max_index_bytes).find("\"weight_map\"") == std::string_view::npos)
    return;
  if (const auto entries = read_index(bytes.view)) add_index(path, *entries);
} catch (const Error& error) {
  add_problem(path, error);
}

void Collector::add_index(const fs::path& index, const std::vector<IndexEntry>& entries) {
  if (entries.empty()) fail(ErrorKind::InvalidFormat, "the index lists no tensors");
  listing_.indexes.push_back(index);
  const bool is_variant = index_name_of(index) == IndexName::Variant;
  const auto source = source_of(index, is_variant ? Claim::VariantIndex : Claim::MainIndex);

  std::set<std::string_view> indexed;
  std::map<std::string, std::set<std::string>> names_by_shard;
  for (const auto& [tensor, shard] : entries) {
    indexed.insert(tensor);
    names_by_shard[fs::path(shard).lexically_normal()].insert(tensor);
  }
  for (auto& [shard, names] : names_by_shard) {
    if (stays_in_folder(shard)) {
      add_shard(index.parent_path() / shard, source, std::move(names), indexed);
    } else {
      add_problem(index,
                  {ErrorKind::InvalidFormat, "its shard '" + shard + "' is outside its folder"});
    }
  }
}

/// `expected` is what the index says that this shard holds, and `indexed` is all that it lists.
void Collector::add_shard(const fs::path& path, const std::shared_ptr<const Source>& index,
                          std::set<std::string> expected,
                          const std::set<std::string_view>& indexed) {
  const auto wanted = [&](const std::string& name) {
    return is_wanted(index->prefix + name) || is_wanted(index->path + ":" + name);
  };
  const bool first_visit = seen_.insert(path.lexically_normal()).second;
  Tensors tensors;
  try {
    std::error_code error;
    if (!fs::exists(path, error) && !error) {
      fail(ErrorKind::Io, "the shard is missing; {} puts {} of its tensors there, such as '{}'",
           index->path, expected.size(), *expected.begin());
    }
    const Bytes bytes = map_file(File::open(path));
    const Format format = detect_format(bytes.view, path);
    if (format == Format::Index) {
      fail(ErrorKind::InvalidFormat, "an index names it as a shard, but it is JSON");
    }
    tensors = read_tensors(path, format, bytes.view);
  } catch (const Error& error) {
    if (std::ranges::any_of(expected, wanted)) add_problem(path, error);
    return;
  }

  Source own = *source_of(path, Claim::File);
  own.prefix = index->prefix;
  const auto unlisted = std::make_shared<const Source>(std::move(own));
  for (auto& tensor : tensors) {
    const std::string name = tensor->entry.name;
    if (expected.erase(name) > 0) {
      found_.push_back({std::move(tensor), index});
    } else if (indexed.contains(name)) {
      if (wanted(name)) skip({path, name, "a stale copy, since the index names another shard"});
    } else if (first_visit) {
      listing_.notes.push_back(
          fmt::format("{}: the index does not list its tensor '{}'", path.native(), name));
      found_.push_back({std::move(tensor), unlisted});
    }
  }
  for (const std::string& name : expected) {
    const Error cause(ErrorKind::InvalidFormat, "the index lists it, but it is missing");
    if (wanted(name)) listing_.problems.push_back(problem_in(path, index->prefix + name, cause));
  }
}

// ---- Names ----

void Collector::add_tensor(const Found& found, const std::string& name) {
  const Entry& entry = found.tensor->entry;
  if (entry.refusal && !(entry.foreign && options_.foreign_types)) {
    listing_.problems.push_back(problem_in(found.tensor->file->path, name, *entry.refusal));
  } else {
    listing_.tensors.emplace_back(name, found.tensor);
  }
}

Listing Collector::finish() && {
  std::map<std::string, std::vector<const Found*>> by_name;
  for (const Found& found : found_) by_name[found.plain_name()].push_back(&found);

  for (auto& [plain_name, holders] : by_name) {
    // Two indexes may lead to one tensor. It is listed once, under the stronger claim.
    std::ranges::stable_sort(holders, {}, [](const Found* found) { return found->source->claim; });
    std::set<fs::path> files;
    std::erase_if(holders, [&](const Found* found) {
      return !files.insert(found->tensor->file->path.lexically_normal()).second;
    });
    const bool has_owner =
        holders.size() == 1 || holders[0]->source->claim != holders[1]->source->claim;

    for (const Found* found : holders) {
      const std::string name = has_owner && found == holders[0] ? plain_name : found->long_name();
      // A name that nobody keeps still selects all who have it.
      const std::string& other_name = has_owner ? name : plain_name;
      if (!is_wanted(name) && !is_wanted(other_name)) continue;
      add_tensor(*found, name);
      std::erase_if(listing_.unmatched, [&](const std::string& pattern) {
        return fits(pattern, name) || fits(pattern, other_name);
      });
    }
  }
  std::ranges::stable_sort(listing_.tensors, [](const StoredTensor& a, const StoredTensor& b) {
    return ::strverscmp(a.name().c_str(), b.name().c_str()) < 0;
  });
  return std::move(listing_);
}

}  // namespace treefold::io
