#include "io/stored_tensor.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace treefold::io {
namespace {

/// A copy of this size still fits the second-level cache.
constexpr std::int64_t max_copied_bytes = std::int64_t{512} << 10;

TensorView view_of(const Entry& entry, const char* elements) {
  // Fortran order reverses the tensor's own axes, and leaves the words of an element together.
  const int reversed = entry.fortran_order ? entry.spec.shape.size() - (entry.foreign ? 1 : 0) : 0;
  Dims stored_shape = entry.spec.shape;
  std::reverse(stored_shape.begin(), stored_shape.begin() + reversed);
  TensorView view = TensorView::contiguous(elements, entry.spec.dtype, stored_shape);
  std::reverse(view.byte_strides.begin(), view.byte_strides.begin() + reversed);
  view.shape = entry.spec.shape;
  view.byte_swapped = entry.byte_swapped;
  return view;
}

/// Calls `read` with the tensor's file, and names both in any error.
template <typename Read>
Tensor from_file(const StoredTensor& tensor, const Read& read) try {
  return read(File::open(tensor.file()));
} catch (const Error& error) {
  throw problem_in(tensor.file(), tensor.name(), error).error;
}

void check_size(const ListedFile& listed, std::int64_t size) {
  if (size != listed.size) fail(ErrorKind::Io, "the file changed size after its header was read");
}

}  // namespace

Problem problem_in(const std::filesystem::path& file, const std::optional<std::string>& tensor,
                   const Error& cause) {
  const std::string place = file.string() + (tensor ? ": tensor '" + *tensor + "'" : "");
  std::string message = place + ": " + cause.what();
  std::ranges::replace(message, '\0', '?');  // It would end what().
  return {file, tensor, Error(cause.kind(), message)};
}

Tensor tensor_of(const Entry& entry, const Bytes& file) {
  const Bytes bytes = entry.member ? extract(file, *entry.member) : file;
  return {bytes.owner, view_of(entry, bytes.view.data() + entry.offset)};
}

const std::filesystem::path& StoredTensor::file() const { return impl_->file->path; }
const TensorSpec& StoredTensor::spec() const { return impl_->entry.spec; }
bool StoredTensor::is_foreign() const { return impl_->entry.foreign != nullptr; }

std::string_view StoredTensor::type_name() const {
  return is_foreign() ? std::string_view(impl_->entry.foreign->type) : to_string(spec().dtype);
}

const Dims& StoredTensor::shape() const {
  return is_foreign() ? impl_->entry.foreign->shape : spec().shape;
}

Tensor StoredTensor::map() const {
  return from_file(*this, [&](const File& file) {
    const Bytes bytes = map_file(file);
    check_size(*impl_->file, std::ssize(bytes.view));
    return tensor_of(impl_->entry, bytes);
  });
}

Tensor copy_or_map(const StoredTensor& tensor) {
  const Entry& entry = tensor.impl().entry;
  const std::int64_t size = entry.spec.bytes();
  if (entry.member || size > max_copied_bytes) return tensor.map();
  return from_file(tensor, [&](const File& file) {
    check_size(*tensor.impl().file, file.size());
    const auto elements = std::make_shared_for_overwrite<char[]>(size);
    file.read(entry.offset, {elements.get(), static_cast<std::size_t>(size)});
    return Tensor(elements, view_of(entry, elements.get()));
  });
}

}  // namespace treefold::io
