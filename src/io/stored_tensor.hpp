#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "io/formats.hpp"
#include "treefold/io.hpp"

namespace treefold::io {

/// A file as it was when its header was read.
struct ListedFile {
  std::filesystem::path path;
  std::int64_t size = 0;
};

struct StoredTensor::Impl {
  std::shared_ptr<const ListedFile> file;
  Entry entry;
};

/// `StoredTensor::map`, except that a small tensor is copied, which is faster than mapping it.
Tensor copy_or_map(const StoredTensor& tensor);

/// Puts the names of the file and the tensor before a cause.
Problem problem_in(const std::filesystem::path& file, const std::optional<std::string>& tensor,
                   const Error& cause);

}  // namespace treefold::io
