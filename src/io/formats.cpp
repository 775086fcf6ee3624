#include "io/formats.hpp"

#include <strings.h>

#include "core/fail.hpp"

namespace treefold::io {

using namespace std::string_view_literals;

void refuse_pickle() {
  fail(ErrorKind::InvalidFormat,
       "it is a pickle, which can run code when loaded; if you trust it, convert it with "
       "safetensors.torch.save_file(torch.load(PATH, weights_only=True), \"model.safetensors\"), "
       "or with numpy.save if it holds a NumPy array");
}

bool has_suffix(std::string_view name, std::string_view suffix) {
  return name.size() >= suffix.size() &&
         ::strncasecmp(&name[name.size() - suffix.size()], suffix.data(), suffix.size()) == 0;
}

Format detect_format(std::string_view bytes, std::string_view name) {
  if (bytes.empty()) fail(ErrorKind::InvalidFormat, "the file is empty");
  if (bytes.starts_with("\x93NUMPY")) return Format::Npy;
  // Safetensors starts with a length, whose low bytes can look like any of the marks below.
  if (bytes.size() > 8 && bytes.substr(4, 5) == "\0\0\0\0{"sv) return Format::Safetensors;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return Format::Npz;
  if (bytes.size() > 8 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) refuse_pickle();
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::InvalidFormat, "it is a Git LFS pointer; fetch the data with `git lfs pull`");
  }
  if (has_suffix(name, ".safetensors")) return Format::Safetensors;
  if (has_suffix(name, ".json")) return Format::Index;
  if (has_suffix(name, ".pkl") || has_suffix(name, ".pickle")) refuse_pickle();
  if ("\x93NUMPY"sv.starts_with(bytes)) return Format::Npy;
  fail(ErrorKind::InvalidFormat,
       "unknown format: it does not start like an .npy, .npz or .safetensors file");
}

}  // namespace treefold::io
