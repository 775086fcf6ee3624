#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_names.hpp"
#include "io/stored_tensor.hpp"

namespace treefold::io {

/// Reads the headers of the files and indexes that it is given, and makes one `Listing` of them.
///
/// A tensor in a subfolder of the root is called SUBFOLDER/NAME. A folder may hold a name twice,
/// for example in a float32 and a float16 copy of a model. The tensor of the main index then keeps
/// the name, and any other is called FILE:NAME, after its index or its own file.
class Collector {
 public:
  Collector(std::filesystem::path root, const ReadOptions& options);

  /// A tensor file, or an index with its shards. Whatever is wrong with it becomes a problem.
  void add_file(const std::filesystem::path& path);

  /// The same for a JSON file that may be no index at all, and is then ignored.
  void add_possible_index(const std::filesystem::path& path);

  void add_problem(const std::filesystem::path& path, const Error& cause);
  void skip(const Skipped& skipped);

  /// Whether the file was added, or named by an index.
  bool has_seen(const std::filesystem::path& path) const;
  bool has_seen_any() const { return !seen_.empty(); }

  Listing finish() &&;

 private:
  /// Who keeps a name that several tensors have. The first wins, if it is alone.
  enum class Claim : std::uint8_t { MainIndex, VariantIndex, File };

  /// The index or file that a tensor was found through.
  struct Source {
    std::string prefix;  ///< "unet/", or empty in the root.
    std::string path;    ///< From the root.
    Claim claim = Claim::File;
  };

  struct Found {
    std::shared_ptr<const StoredTensor::Impl> tensor;
    std::shared_ptr<const Source> source;

    std::string plain_name() const { return source->prefix + tensor->entry.name; }
    std::string long_name() const { return source->path + ":" + tensor->entry.name; }
  };

  using Tensors = std::vector<std::shared_ptr<const StoredTensor::Impl>>;

  std::shared_ptr<const Source> source_of(const std::filesystem::path& path, Claim claim) const;
  Tensors read_tensors(const std::filesystem::path& path, Format format, std::string_view bytes);
  void add_index(const std::filesystem::path& index, const std::vector<IndexEntry>& entries);
  void add_shard(const std::filesystem::path& path, const std::shared_ptr<const Source>& index,
                 std::set<std::string> expected, const std::set<std::string_view>& indexed);
  void add_tensor(const Found& found, const std::string& name);
  bool is_wanted(const std::string& name) const;

  std::filesystem::path root_;
  const ReadOptions& options_;
  std::vector<Found> found_;
  std::set<std::filesystem::path> seen_;
  Listing listing_;
};

}  // namespace treefold::io
