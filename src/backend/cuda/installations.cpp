#include "backend/cuda/installations.hpp"

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

#include "backend/cuda/cuda.hpp"
#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/library.hpp"

namespace treefold::cuda {
namespace {

namespace fs = std::filesystem;

using Version = std::pair<int, int>;  ///< Major and minor.

/// The releases of NVRTC that compile for an architecture.
struct Support {
  Version first{12, 0};
  std::optional<int> last_major{};
};

Support support_for(const std::string& architecture) {
  const int capability = std::stoi(architecture.substr(std::string_view("sm_").size()));
  if (capability < 75) return {.last_major = 12};  // Maxwell, Pascal and Volta.
  if (capability == 103 || capability == 121) return {.first = {12, 9}};
  if (capability == 110) return {.first = {13, 0}};
  if (capability >= 100) return {.first = {12, 8}};
  return {};
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    paths.push_back(it->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> search_folders() {
  std::vector<std::string> folders;
  std::istringstream search_path(environment_variable("LD_LIBRARY_PATH"));
  for (std::string folder; std::getline(search_path, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  std::ranges::copy(library_folders(), std::back_inserter(folders));
  return folders;
}

/// The minor version is in the name of the builtins: libnvrtc-builtins.so.12.8.
NvrtcInstallation describe(const fs::path& library) {
  const std::string major = library.extension().string().substr(1);
  NvrtcInstallation nvrtc{fs::canonical(library), {}, major, fs::file_size(library)};
  constexpr std::string_view stem = "libnvrtc-builtins.so.";
  for (const fs::path& file : list_folder(nvrtc.library.parent_path())) {
    const std::string name = file.filename();
    if (!name.starts_with(std::string(stem) + major + ".")) continue;
    nvrtc.builtins = file;
    nvrtc.version = name.substr(stem.size());
  }
  return nvrtc;
}

/// One whose minor version is unknown is given the benefit of the doubt.
bool is_older(const NvrtcInstallation& nvrtc, Version wanted) {
  Version found;
  char dot = 0;
  std::istringstream text(nvrtc.version);
  return text >> found.first >> dot >> found.second && found < wanted;
}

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
  // A conda environment keeps them in lib/, two levels above its site-packages.
  for (const std::string& root : roots) {
    std::error_code error;
    if (fs::exists(root + "../../../conda-meta", error)) folders.push_back(root + "../..");
  }
  for (const char* variable : {"CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"}) {
    const std::string prefix = environment_variable(variable);
    if (!prefix.empty()) folders.insert(folders.end(), {prefix + "/lib64", prefix + "/lib"});
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

NvrtcInstallation find_nvrtc(const std::string& architecture, int newest_major) {
  const Support support = support_for(architecture);
  const int newest = std::min(newest_major, support.last_major.value_or(newest_major));
  const std::vector<std::string> folders = search_folders();
  std::vector<std::string> names;
  for (int major = newest; major >= support.first.first; --major) {
    names.push_back(fmt::format("libnvrtc.so.{}", major));
    for (const fs::path folder : folders) {
      std::error_code error;
      if (!fs::exists(folder / names.back(), error)) continue;
      NvrtcInstallation nvrtc = describe(folder / names.back());
      if (!is_older(nvrtc, support.first)) return nvrtc;
    }
  }
  const std::string advice = fmt::format(
      "install the latest NVRTC {} for {}, from the CUDA toolkit or with `pip install --upgrade "
      "nvidia-cuda-nvrtc{}`",
      newest, architecture, newest == 12 ? "-cu12" : "");
  NvrtcInstallation nvrtc = describe(Library(names, advice).path());
  if (is_older(nvrtc, support.first)) {
    fail(ErrorKind::Unavailable, "NVRTC {} is too old; {}", nvrtc.version, advice);
  }
  return nvrtc;
}

}  // namespace treefold::cuda
