// What the names of the files in a model's folder say about them. Case never matters.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace treefold::io {

/// ".npy", in lower case.
std::string extension_of(const std::filesystem::path& path);

/// An .npy, .npz or .safetensors file.
bool is_tensor_file(const std::filesystem::path& path);

/// Weights that PyTorch pickled, such as pytorch_model.bin.
bool is_pickle_file(const std::filesystem::path& path);

/// Weights in any format that is not read: a pickle, ONNX, GGUF, HDF5 and so on.
bool is_other_model_file(const std::filesystem::path& path);

enum class IndexName {
  None,
  Possible,  ///< index.json, which may be anything. Only its content tells.
  Main,      ///< model.safetensors.index.json
  Variant,   ///< model.safetensors.index.fp16.json: the same model again, in another precision.
};

/// Whether the name is that of an index of shards. One of another format's shards gives `None`.
IndexName index_name_of(const std::filesystem::path& path);

/// Shards are numbered as in model-00002-of-00005.safetensors. This gives the first few that are
/// not in `present`, of each series that one of `members` belongs to.
std::vector<std::filesystem::path> missing_shards(std::span<const std::filesystem::path> members,
                                                  std::span<const std::filesystem::path> present);

}  // namespace treefold::io
