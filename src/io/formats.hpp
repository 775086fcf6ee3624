// The readers of each format. They take a whole file as bytes, trust none of them, and throw with a
// cause that does not name the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/mapping.hpp"
#include "io/zip.hpp"
#include "treefold/io.hpp"

namespace treefold::io {

enum class Format : std::uint8_t { Npy, Npz, Safetensors, Index };

/// Judges by content, and by the file's name where that is unclear. Throws on any other format.
Format detect_format(std::string_view bytes, const std::filesystem::path& path);

/// Refuses a pickle, and says how to convert it.
[[noreturn]] void refuse_pickle();

/// The type and shape of a tensor whose type is no `DType`.
struct ForeignSpec {
  std::string type;
  Dims shape;
  std::int64_t element_bits = 0;  ///< 0 if unknown. Narrow elements fill a byte from its low bits.
  std::span<const float> values{};  ///< What each bit pattern means, if it is a float of few bits.
  bool may_hold_floats = true;      ///< False for text and dates.
};

/// A tensor as a header describes it. It has been checked to lie within its file or member.
struct Entry {
  std::string name;
  std::optional<Error> refusal;  ///< Why this tensor alone cannot be reduced, such as its type.

  /// Set if the type is the only obstacle. `spec` then describes unsigned words: with the tensor's
  /// shape and one more axis for the words of an element, or else as one flat run of bytes.
  std::shared_ptr<const ForeignSpec> foreign;
  TensorSpec spec;
  bool fortran_order = false;
  bool byte_swapped = false;
  std::optional<ZipMember> member;
  std::int64_t offset = 0;  ///< Of the elements, in the member if there is one, else in the file.

  std::int64_t end() const { return offset + spec.bytes(); }
};

/// An entry for `bytes` bytes of a foreign type. `word` is the unit that a change of byte order
/// reverses. If the size of an element is known, `bytes` is ignored: it follows from the shape.
Entry foreign_entry(ForeignSpec foreign, DType word, std::int64_t bytes, const Error& refusal);

/// The first array of an .npy file of `size` bytes. `start` is the start of the file: all of it, or
/// at least `npy_start_bytes`.
Entry read_npy(std::string_view start, std::int64_t size, std::optional<DType> void_dtype);
inline constexpr std::size_t npy_start_bytes = 12 + max_npy_header_bytes;
inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Every array of an .npy file: each call of numpy.save on an open file appends one. They are
/// called NAME, NAME#2 and so on. Other bytes may follow the last.
std::vector<Entry> read_npy_arrays(std::string_view bytes, const std::string& name,
                                   std::optional<DType> void_dtype);

/// Everything before the elements of a row-major .npy file.
std::string npy_header(const TensorSpec& spec);

std::vector<Entry> read_npz(std::string_view bytes, std::optional<DType> void_dtype);
std::vector<Entry> read_safetensors(std::string_view bytes);

/// One line of the "weight_map" of a sharded checkpoint. The shard's path is unchecked.
struct IndexEntry {
  std::string tensor;
  std::string shard;
};

/// Returns nothing for JSON that has no "weight_map".
std::optional<std::vector<IndexEntry>> read_index(std::string_view bytes);

/// The elements of an entry of `file`.
Tensor tensor_of(const Entry& entry, const Bytes& file);

}  // namespace treefold::io
