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
  // Fortran order reverses the tensor's own axes, and leaves the words of an element together.
  const int reversed = entry.fortran_order ? entry.spec.shape.size() - (entry.foreign ? 1 : 0) : 0;
  Dims stored_shape = entry.spec.shape;
  std::reverse(stored_shape.begin(), stored_shape.begin() + reversed);
  TensorView view =
      TensorView::contiguous(bytes.view.data() + entry.offset, entry.spec.dtype, stored_shape);
  std::reverse(view.byte_strides.begin(), view.byte_strides.begin() + reversed);
  view.shape = entry.spec.shape;
  view.byte_swapped = entry.byte_swapped;
  return {bytes.owner, view};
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
