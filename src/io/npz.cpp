// An .npz file is a zip archive of .npy files.
#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "io/formats.hpp"

namespace treefold::io {

std::vector<Entry> read_npz(std::string_view bytes, std::optional<DType> void_dtype) {
  const std::vector<ZipEntry> files = read_zip_directory(bytes);
  // torch.save writes a zip archive too.
  if (std::ranges::any_of(files, [](auto& file) { return file.name.ends_with("data.pkl"); })) {
    refuse_pickle();
  }

  std::vector<Entry> entries;
  std::set<std::string_view> names;
  for (const auto& [path, member] : files) {
    if (path.ends_with('/') && member.size == 0) continue;
    std::string_view name = path;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!names.insert(name).second) {
      fail(ErrorKind::InvalidFormat, "it has two members named '{}'", name);
    }

    Entry& entry = entries.emplace_back();
    try {
      entry = read_npy(read_start(bytes, member, npy_start_bytes), member.size, void_dtype);
    } catch (const Error& error) {
      entry.refusal = error;
    }
    entry.name = name;
    entry.member = member;
  }
  return entries;
}

}  // namespace treefold::io
