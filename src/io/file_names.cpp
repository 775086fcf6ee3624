#include "io/file_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>
#include <set>

namespace treefold::io {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> tensor_extensions{".safetensors", ".npy", ".npz"};
constexpr std::array<std::string_view, 6> pickle_extensions{".bin",  ".pt",  ".pth",
                                                            ".ckpt", ".pkl", ".pickle"};
constexpr std::array<std::string_view, 11> other_extensions{
    ".gguf",  ".ggml",    ".onnx",   ".onnx_data", ".h5", ".hdf5",
    ".keras", ".msgpack", ".tflite", ".pb",        ".ot"};

/// A name can claim any number of shards, so only this many of a series are named as missing.
constexpr int max_missing_named = 100;

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

bool has_extension(const fs::path& path, std::span<const std::string_view> extensions) {
  return std::ranges::count(extensions, extension_of(path)) > 0;
}

/// "model-00002-of-00005.fp16.safetensors" is "model-", 2 in five digits, and the rest.
struct ShardName {
  std::string before;
  std::string after;
  std::size_t digits = 0;
  int number = 0;
  int count = 0;

  std::pair<std::string, std::string> series() const { return {before, after}; }
};

std::optional<ShardName> parse_shard_name(const std::string& name) {
  constexpr std::string_view digits = "0123456789";
  constexpr std::size_t max_digits = 9;
  const std::size_t of = std::min(lower_case(name).rfind("-of-"), lower_case(name).rfind("_of_"));
  if (of == name.npos || of == 0) return {};
  const std::size_t start = name.find_last_not_of(digits, of - 1) + 1;
  const std::string number = name.substr(start, of - start);
  const std::string count = name.substr(of + 4, name.find_first_not_of(digits, of + 4) - of - 4);
  if (number.empty() || count.empty() || std::max(number.size(), count.size()) > max_digits)
    return {};
  return ShardName{name.substr(0, start), name.substr(of),
                   number.starts_with('0') ? number.size() : 1, std::stoi(number),
                   std::stoi(count)};
}

}  // namespace

std::string extension_of(const fs::path& path) { return lower_case(path.extension()); }
bool is_tensor_file(const fs::path& path) { return has_extension(path, tensor_extensions); }
bool is_pickle_file(const fs::path& path) { return has_extension(path, pickle_extensions); }

bool is_other_model_file(const fs::path& path) {
  return is_pickle_file(path) || has_extension(path, other_extensions);
}

IndexName index_name_of(const fs::path& path) {
  const std::string name = lower_case(path.filename());
  if (!name.ends_with(".json") || name.find("index") == name.npos) return IndexName::None;
  if (name.ends_with(".safetensors.index.json")) return IndexName::Main;
  if (name.find(".safetensors.") != name.npos) return IndexName::Variant;
  for (fs::path stem = name; stem.has_extension(); stem = stem.stem()) {
    if (is_other_model_file(stem)) return IndexName::None;  // pytorch_model.bin.index.json
  }
  return IndexName::Possible;
}

std::vector<fs::path> missing_shards(std::span<const fs::path> members,
                                     std::span<const fs::path> present) {
  std::map<std::pair<std::string, std::string>, std::set<int>> numbers_by_series;
  for (const fs::path& path : present) {
    if (const auto name = parse_shard_name(path.filename())) {
      numbers_by_series[name->series()].insert(name->number);
    }
  }
  std::vector<fs::path> missing;
  for (const fs::path& member : members) {
    const std::optional<ShardName> name = parse_shard_name(member.filename());
    if (!name) continue;
    const auto series = numbers_by_series.extract(name->series());
    if (!series) continue;  // An earlier member has checked it.
    // Some writers count from 0, and then the last number may be one less than the count.
    const int last = series.mapped().contains(0) ? name->count - 1 : name->count;
    for (int number = 1, named = 0; number <= last && named < max_missing_named; ++number) {
      if (series.mapped().contains(number)) continue;
      missing.push_back(member.parent_path() /
                        fmt::format("{}{:0{}}{}", name->before, number, name->digits, name->after));
      ++named;
    }
  }
  return missing;
}

}  // namespace treefold::io
