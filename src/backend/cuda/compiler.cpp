#include "backend/cuda/compiler.hpp"

#include <filesystem>
#include <optional>

#include "backend/cuda/api.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/cuda/installations.hpp"
#include "backend/gpu/kernel_store.hpp"
#include "core/fail.hpp"
#include "core/float_environment.hpp"
#include "core/hash.hpp"
#include "core/once_map.hpp"

namespace treefold::cuda {
namespace {

constexpr std::array exact_options{"--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true",
                                   "--prec-sqrt=true"};

/// A driver cannot run the code of a compiler with a higher major version.
int newest_usable_major() {
  try {
    int version = 0;
    check(api().driver_version(&version), "read the driver's version");
    return version / 1000;
  } catch (const Error&) {
    return newest_nvrtc_major;
  }
}

const NvrtcInstallation& installation_for(const std::string& architecture) {
  static OnceMap<NvrtcInstallation> found;
  return found.get(architecture, [&] { return find_nvrtc(architecture, newest_usable_major()); });
}

Library load_file(const std::filesystem::path& path) {
  return {{path.string()}, "reinstall NVRTC"};
}

struct Nvrtc {
  explicit Nvrtc(const NvrtcInstallation& files)
      : builtins(files.builtins.empty() ? std::nullopt : std::optional(load_file(files.builtins))),
        library(load_file(files.library)) {}

  // NVRTC opens its builtins by name, which outside the loader's path works only once they are in.
  std::optional<Library> builtins;
  Library library;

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

std::string compiler_version(const std::string& architecture) {
  return "NVRTC " + installation_for(architecture).version;
}

std::string compile_cubin(const std::string& source, const std::string& architecture) {
  const DefaultFloatEnvironment float_environment;  // The compiler folds constants on this thread.
  static OnceMap<Nvrtc> loaded;
  const Nvrtc& nvrtc =
      loaded.get(architecture, [&] { return Nvrtc(installation_for(architecture)); });

  Handle program = nullptr;
  const auto require = [&](Status status, std::string_view log = {}) {
    if (status == success) return;
    fail(ErrorKind::Backend, "{} could not compile a kernel for {}: {}\n{}",
         compiler_version(architecture), architecture, nvrtc.error_string(status), log);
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
  std::string key = fmt::format("{} of {} bytes, {}, {},", compiler_version(architecture),
                                installation_for(architecture).size, architecture, digest(source));
  for (const char* option : exact_options) key.append(" ").append(option);

  if (auto stored = gpu::kernel_store().read(key)) return std::move(*stored);
  std::string cubin = compile_cubin(source, architecture);
  gpu::kernel_store().write(key, cubin);
  return cubin;
}

}  // namespace treefold::cuda
