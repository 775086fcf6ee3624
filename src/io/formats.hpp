// The readers of each format. They take a whole file as bytes, trust none of them, and throw with a
// cause that does not name the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/mapping.hpp"
#include "io/zip.hpp"
#include "treefold/io.hpp"

namespace treefold::io {

enum class Format : std::uint8_t { Npy, Npz, Safetensors, Index };

/// Whether a file's name ends so, in any case.
bool has_suffix(std::string_view name, std::string_view suffix);

/// Judges by content, and by the file's name where that is unclear. Throws on any other format.
Format detect_format(std::string_view bytes, std::string_view name);

/// Refuses a pickle, and says how to convert it.
[[noreturn]] void refuse_pickle();

/// A tensor as a header describes it. It has been checked to lie within its file or member.
struct Entry {
  std::string name;
  std::optional<Error> refusal;  ///< Why this tensor alone cannot be read, such as its type.
  TensorSpec spec;
  bool fortran_order = false;
  bool byte_swapped = false;
  std::optional<ZipMember> member;
  std::int64_t offset = 0;  ///< Of the elements, in the member if there is one, else in the file.
};

/// `start` is the start of a file of `size` bytes: all of it, or at least `npy_start_bytes`.
Entry read_npy(std::string_view start, std::int64_t size, std::optional<DType> void_dtype);
inline constexpr std::size_t npy_start_bytes = 12 + max_npy_header_bytes;

/// Everything before the elements of a row-major .npy file.
std::string npy_header(const TensorSpec& spec);

std::vector<Entry> read_npz(std::string_view bytes, std::optional<DType> void_dtype);
std::vector<Entry> read_safetensors(std::string_view bytes);

/// One line of the "weight_map" of a sharded checkpoint. The shard's path is unchecked.
struct IndexEntry {
  std::string tensor;
  std::string shard;
};
std::vector<IndexEntry> read_index(std::string_view bytes);

/// The elements of an entry of `file`.
Tensor tensor_of(const Entry& entry, const Bytes& file);

}  // namespace treefold::io
