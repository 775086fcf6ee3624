// Tensors in .npy, .npz and .safetensors files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treefold/error.hpp"
#include "treefold/tensor.hpp"

namespace treefold::io {

/// Longer headers are refused before they are read, as are ranks above `max_rank`.
inline constexpr std::size_t max_npy_header_bytes = std::size_t{64} << 10;
inline constexpr std::size_t max_safetensors_header_bytes = 100'000'000;
inline constexpr std::size_t max_index_bytes = std::size_t{256} << 20;
inline constexpr std::size_t max_tensors_per_file = 2'000'000;

/// A tensor in a file, of which only the header has been read. It holds no file open.
class StoredTensor {
 public:
  struct Impl;
  StoredTensor(std::string name, std::shared_ptr<const Impl> impl)
      : name_(std::move(name)), impl_(std::move(impl)) {}

  /// Unique in its listing. The bytes come from the file, and may be control characters.
  const std::string& name() const { return name_; }
  const std::filesystem::path& file() const;

  /// Whether the file gives it a type that is no `DType`, such as complex64, a 4-bit float or text.
  /// Only `ReadOptions::foreign_types` lists such a tensor.
  bool is_foreign() const;

  /// The type and shape that the file gives it.
  std::string_view type_name() const;
  const Dims& shape() const;

  /// Of what `map` returns: the tensor, or the bytes of a foreign one as unsigned integers.
  const TensorSpec& spec() const;

  /// A read-only view of the file's own bytes, in their order and at their alignment. A member of
  /// an .npz is checked against its CRC, and a large deflated one is inflated to a temporary file.
  /// As with any mapping, the process gets SIGBUS if the file shrinks while the tensor is read.
  Tensor map() const;

  const Impl& impl() const { return *impl_; }

 private:
  std::string name_;
  std::shared_ptr<const Impl> impl_;
};

/// A file, or one tensor of it, that cannot be read.
struct Problem {
  std::filesystem::path file;
  std::optional<std::string> tensor;
  Error error;  ///< Its message names the file, the tensor and the cause.
};

/// A file, or a part of one, that is left out of a listing although nothing is wrong with it.
struct Skipped {
  std::filesystem::path file;
  std::optional<std::string> tensor;
  std::string reason;
};

struct Listing {
  std::vector<StoredTensor> tensors;  ///< Sorted by name, with numbers in numeric order.
  std::vector<Problem> problems;
  std::vector<Skipped> skipped;        ///< A verdict on the tensors does not cover these.
  std::vector<std::string> notes;      ///< Each of `skipped`, and anything else odd, in words.
  std::vector<std::string> unmatched;  ///< The patterns of `ReadOptions::match` that fit no name.
  std::vector<std::filesystem::path> indexes;      ///< The indexes of shards that were read.
  std::vector<std::filesystem::path> empty_files;  ///< Tensor files that hold no tensor.
};

struct ReadOptions {
  /// Shell patterns. If there are any, only tensors whose names match one are listed.
  std::vector<std::string> match{};
  /// NumPy stores the types that it lacks as raw bytes ("V1", "V2"). This names the type of those
  /// of its size. Without it "V2" is bfloat16, and "V1" is refused as ambiguous.
  std::optional<DType> void_dtype{};
  /// Lists a tensor whose type is no `DType`, for <treefold/audit.hpp>. Otherwise it is a problem.
  bool foreign_types = false;
};

/// The tensors of an .npy, .npz or .safetensors file, of the shards that an index names, or of a
/// folder of these and its subfolders. Bad input becomes a `Problem`, and the rest is still listed.
Listing list_tensors(const std::filesystem::path& path, const ReadOptions& options = {});

/// The one tensor that `list_tensors` finds. Throws its first problem, or if there is not one.
StoredTensor find_tensor(const std::filesystem::path& path, const ReadOptions& options = {});

inline Tensor load(const std::filesystem::path& path, const ReadOptions& options = {}) {
  return find_tensor(path, options).map();
}

struct NpyFile {
  std::filesystem::path path;
  TensorView tensor;  ///< On any device, with any strides.
};

/// Writes every file in full before any of them takes its name, so a failure to write leaves what
/// was there. Symbolic links are followed. A pipe, a device or an open descriptor, such as
/// /dev/stdout, is written in place. bfloat16 and float8 are stored as ml_dtypes stores them.
void save_npy(std::span<const NpyFile> files);

inline void save_npy(const std::filesystem::path& path, const TensorView& tensor) {
  const NpyFile file{path, tensor};
  save_npy({&file, 1});
}

/// Writes one file of any content in the same way.
void save_bytes(const std::filesystem::path& path, std::string_view bytes);

/// Throws if saving to `outputs` is bound to fail, or would overwrite one of `inputs` under any of
/// its names. It changes no file, so a program can call it before long work.
void check_outputs(std::span<const std::filesystem::path> outputs,
                   std::span<const std::filesystem::path> inputs);

}  // namespace treefold::io
