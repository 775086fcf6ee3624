#include "io/formats.hpp"

#include <algorithm>
#include <cctype>

#include "core/fail.hpp"
#include "io/file_names.hpp"

namespace treefold::io {

namespace {

using namespace std::string_view_literals;

/// A safetensors file has no mark of its own: it starts with eight bytes of length, and then JSON.
bool may_be_safetensors(std::string_view bytes) {
  return bytes.size() <= 8 || "{ \t\r\n"sv.find(bytes[8]) != std::string_view::npos;
}

/// The first words of a file that holds text, or nothing if it does not.
std::string first_words(std::string_view bytes) {
  std::string words;
  for (const unsigned char byte : bytes.substr(0, 60)) {
    if (byte < ' ' && std::isspace(byte) == 0) return {};
    if (byte >= 0x7f) continue;
    words += byte < ' ' ? ' ' : static_cast<char>(byte);
  }
  return words.size() > std::min<std::size_t>(bytes.size(), 60) / 2 ? words : "";
}

}  // namespace

void refuse_pickle() {
  fail(ErrorKind::InvalidFormat,
       "it is a pickle, which can run code when loaded; if you trust it, convert it with "
       "safetensors.torch.save_file(torch.load(PATH, weights_only=True), \"model.safetensors\"), "
       "or with numpy.save if it holds a NumPy array");
}

Format detect_format(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.empty()) fail(ErrorKind::InvalidFormat, "the file is empty");
  if (npy_magic.starts_with(bytes.substr(0, npy_magic.size()))) return Format::Npy;
  // Safetensors starts with a length, whose low bytes can look like any of the marks below.
  if (bytes.size() > 8 && bytes.substr(4, 5) == "\0\0\0\0{"sv) return Format::Safetensors;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return Format::Npz;
  if (bytes.size() > 8 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) refuse_pickle();
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::InvalidFormat, "it is a Git LFS pointer; fetch the data with `git lfs pull`");
  }

  const std::string extension = extension_of(path);
  if (extension == ".json") return Format::Index;
  if (extension == ".pkl" || extension == ".pickle") refuse_pickle();
  if (!is_tensor_file(path)) {
    fail(ErrorKind::InvalidFormat,
         "unknown format: it does not start like an .npy, .npz or .safetensors file");
  }
  const std::string_view format = std::string_view(extension).substr(1);
  const std::string_view article = format == "safetensors" ? "a" : "an";
  if (const std::string words = first_words(bytes); !words.empty()) {
    fail(ErrorKind::InvalidFormat,
         "it is not {} {} file, but text that starts with \"{}\"; a download may have saved a web "
         "page or an error in its place",
         article, format, words);
  }
  if (format == "safetensors" && may_be_safetensors(bytes)) return Format::Safetensors;
  fail(ErrorKind::InvalidFormat, "it is not {} {} file: it does not start like one", article,
       format);
}

Entry foreign_entry(ForeignSpec foreign, DType word, std::int64_t bytes, const Error& refusal) {
  const std::int64_t bits = foreign.element_bits;
  const std::int64_t count = element_count(foreign.shape);
  TensorSpec spec{DType::UInt8, {bytes}};
  if (bits % 8 != 0) {
    if (count % 8 * bits % 8 != 0) {
      fail(ErrorKind::InvalidFormat, "{} {} does not fill a whole number of bytes", foreign.type,
           to_string(foreign.shape));
    }
    spec.shape = {count / 8 * bits + count % 8 * bits / 8};
  } else if (bits > 0) {
    spec = {word, foreign.shape};
    spec.shape.push_back(bits / 8 / size_of(word));
  }
  return {.refusal = refusal,
          .foreign = std::make_shared<const ForeignSpec>(std::move(foreign)),
          .spec = spec};
}

}  // namespace treefold::io
