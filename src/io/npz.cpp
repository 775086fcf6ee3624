// An .npz file is a zip archive of .npy files.
#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "io/formats.hpp"

namespace treefold::io {
namespace {

Entry read_member(std::string_view archive, const ZipEntry& file, std::optional<DType> void_dtype) {
  const std::string start = read_start(archive, file.member, npy_start_bytes);
  const std::int64_t size = file.member.size;
  if (!file.name.ends_with(".npy") && !start.starts_with(npy_magic)) {
    return foreign_entry({.type = "other file", .may_hold_floats = false}, DType::UInt8, size,
                         {ErrorKind::InvalidFormat, "it is not an .npy array"});
  }
  Entry entry = read_npy(start, size, void_dtype);
  if (entry.end() < size) {
    fail(ErrorKind::InvalidFormat, "{} bytes follow its array", size - entry.end());
  }
  return entry;
}

}  // namespace

std::vector<Entry> read_npz(std::string_view bytes, std::optional<DType> void_dtype) {
  const std::vector<ZipEntry> files = read_zip_directory(bytes);
  // torch.save writes a zip archive too.
  if (std::ranges::any_of(files, [](auto& file) { return file.name.ends_with("data.pkl"); })) {
    refuse_pickle();
  }

  std::vector<Entry> entries;
  std::set<std::string_view> names;
  for (const ZipEntry& file : files) {
    const auto& [path, member] = file;
    if (path.ends_with('/') && member.size == 0) continue;
    std::string_view name = path;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!names.insert(name).second) {
      fail(ErrorKind::InvalidFormat, "it has two members named '{}'", name);
    }

    Entry& entry = entries.emplace_back();
    try {
      entry = read_member(bytes, file, void_dtype);
    } catch (const Error& error) {
      entry.refusal = error;
    }
    entry.name = name;
    entry.member = member;
  }
  return entries;
}

}  // namespace treefold::io
