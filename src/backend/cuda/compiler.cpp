#include "backend/cuda/compiler.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>

#include "backend/cuda/api.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/gpu/kernel_store.hpp"
#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/hash.hpp"

namespace treefold::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int oldest_major = 12;
constexpr int newest_major = 13;
constexpr std::array exact_options{"--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true",
                                   "--prec-sqrt=true"};

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    paths.push_back(it->path());
  }
  std::ranges::sort(paths);
  return paths;
}

/// A driver cannot run the code of a compiler with a higher major version.
int newest_usable_major() {
  try {
    int version = 0;
    check(api().driver_version(&version), "read the driver's version");
    return version / 1000;
  } catch (const Error&) {
    return newest_major;
  }
}

/// Looks at files first, because loading NVRTC takes longer than all the rest of a warm start.
fs::path find_nvrtc() {
  const int newest = newest_usable_major();
  std::vector<std::string> folders;
  std::istringstream search_path(environment_variable("LD_LIBRARY_PATH"));
  for (std::string folder; std::getline(search_path, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  std::ranges::copy(library_folders(), std::back_inserter(folders));

  std::vector<std::string> names;
  for (int major = newest; major >= oldest_major; --major) {
    names.push_back(fmt::format("libnvrtc.so.{}", major));
    for (const fs::path folder : folders) {
      std::error_code error;
      if (fs::exists(folder / names.back(), error)) return folder / names.back();
    }
  }
  return Library(names, fmt::format("install NVRTC {}, from the CUDA toolkit or with `pip install "
                                    "nvidia-cuda-nvrtc{}`",
                                    newest, newest == 12 ? "-cu12" : ""))
      .path();
}

/// What can be told of NVRTC without loading it.
struct Installation {
  fs::path library;
  fs::path builtins;        ///< Empty if it does not lie beside the library.
  std::string version;      ///< Major and minor, as far as the file names say.
  std::uintmax_t size = 0;  ///< Tells builds of one version apart.
};

const Installation& installation() {
  static const Installation found = [] {
    const fs::path path = find_nvrtc();
    const std::string major = path.extension().string().substr(1);
    Installation nvrtc{fs::canonical(path), {}, major, fs::file_size(path)};
    constexpr std::string_view stem = "libnvrtc-builtins.so.";
    for (const fs::path& file : list_folder(nvrtc.library.parent_path())) {
      const std::string name = file.filename();
      if (!name.starts_with(std::string(stem) + major + ".")) continue;
      nvrtc.builtins = file;
      nvrtc.version = name.substr(stem.size());
    }
    return nvrtc;
  }();
  return found;
}

Library load_file(const fs::path& path) { return {{path.string()}, "reinstall NVRTC"}; }

struct Nvrtc {
  // NVRTC opens its builtins by name, which outside the loader's path works only once they are in.
  std::optional<Library> builtins = installation().builtins.empty()
                                        ? std::nullopt
                                        : std::optional(load_file(installation().builtins));
  Library library = load_file(installation().library);

  const char* (*error_string)(Status) = library["nvrtcGetErrorString"];
  Status (*create)(Handle*, const char* source, const char* name, int header_count,
                   const char* const* headers,
                   const char* const* header_names) = library["nvrtcCreateProgram"];
  Status (*destroy)(Handle*) = library["nvrtcDestroyProgram"];
  Status (*compile)(Handle, int count, const char* const* options) = library["nvrtcCompileProgram"];
  Status (*log_size)(Handle, std::size_t*) = library["nvrtcGetProgramLogSize"];
  Status (*log)(Handle, char*) = library["nvrtcGetProgramLog"];
  Status (*cubin_size)(Handle, std::size_t*) = library["nvrtcGetCUBINSize"];
  Status (*cubin)(Handle, char*) = library["nvrtcGetCUBIN"];
};

}  // namespace

std::vector<std::string> library_folders() {
  std::vector<std::string> folders;
  // Any Python extension in the process, this library included, shows where pip keeps packages.
  std::vector<std::string> roots;
  for (const std::string& path : loaded_libraries()) {
    constexpr std::string_view marker = "-packages/";
    const std::size_t at = path.rfind(marker);
    if (at == std::string::npos) continue;
    const std::string root = path.substr(0, at + marker.size());
    if (std::ranges::find(roots, root) != roots.end()) continue;
    roots.push_back(root);
    for (const fs::path& package : list_folder(root + "nvidia")) folders.push_back(package / "lib");
  }
  for (const char* variable : {"CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"}) {
    const std::string prefix = environment_variable(variable);
    if (!prefix.empty()) folders.insert(folders.end(), {prefix + "/lib64", prefix + "/lib"});
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

std::string compiler_version() { return "NVRTC " + installation().version; }

std::string compile_cubin(const std::string& source, const std::string& architecture) {
  const DefaultFloatEnvironment float_environment;  // The compiler folds constants on this thread.
  static const Nvrtc nvrtc;

  Handle program = nullptr;
  const auto require = [&](Status status, std::string_view log = {}) {
    if (status == success) return;
    fail(ErrorKind::Backend, "{} could not compile a kernel for {}: {}\n{}", compiler_version(),
         architecture, nvrtc.error_string(status), log);
  };
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    require(get_size(program, &size));
    std::string bytes(size, '\0');
    require(get(program, bytes.data()));
    return bytes;
  };
  require(nvrtc.create(&program, source.c_str(), "treefold.cu", 0, nullptr, nullptr));
  const std::unique_ptr<Handle, Status (*)(Handle*)> owner(&program, nvrtc.destroy);

  const std::string target = "--gpu-architecture=" + architecture;
  std::vector<const char*> options(exact_options.begin(), exact_options.end());
  options.push_back(target.c_str());
  const Status status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  // NOLINTNEXTLINE(readability-redundant-string-cstr): it drops the NUL that ends the log.
  if (status != success) require(status, fetch(nvrtc.log_size, nvrtc.log).c_str());
  return fetch(nvrtc.cubin_size, nvrtc.cubin);
}

std::string cached_cubin(const std::string& source, const std::string& architecture) {
  std::string key = fmt::format("{} of {} bytes, {}, {},", compiler_version(), installation().size,
                                architecture, digest(source));
  for (const char* option : exact_options) key.append(" ").append(option);

  if (auto stored = gpu::kernel_store().read(key)) return std::move(*stored);
  std::string cubin = compile_cubin(source, architecture);
  gpu::kernel_store().write(key, cubin);
  return cubin;
}

}  // namespace treefold::cuda
