#include "io/stored_tensor.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace treefold::io {

Problem problem_in(const std::filesystem::path& file, const std::optional<std::string>& tensor,
                   const Error& cause) {
  const std::string place = file.string() + (tensor ? ": tensor '" + *tensor + "'" : "");
  std::string message = place + ": " + cause.what();
  std::ranges::replace(message, '\0', '?');  // It would end what().
  return {file, tensor, Error(cause.kind(), message)};
}

Tensor tensor_of(const Entry& entry, const Bytes& file) {
  const Bytes bytes = entry.member ? extract(file, *entry.member) : file;
  Dims stored_shape = entry.spec.shape;
  if (entry.fortran_order) std::ranges::reverse(stored_shape);
  TensorView view =
      TensorView::contiguous(bytes.view.data() + entry.offset, entry.spec.dtype, stored_shape);
  if (entry.fortran_order) std::ranges::reverse(view.byte_strides);
  view.shape = entry.spec.shape;
  view.byte_swapped = entry.byte_swapped;
  return {bytes.owner, view};
}

const std::filesystem::path& StoredTensor::file() const { return impl_->file->path; }
const TensorSpec& StoredTensor::spec() const { return impl_->entry.spec; }

Tensor StoredTensor::map() const {
  try {
    const Bytes bytes = map_file(File::open(file()));
    if (std::ssize(bytes.view) != impl_->file->size) {
      fail(ErrorKind::Io, "the file changed size after its header was read");
    }
    return tensor_of(impl_->entry, bytes);
  } catch (const Error& error) {
    throw problem_in(file(), name_, error).error;
  }
}

}  // namespace treefold::io
