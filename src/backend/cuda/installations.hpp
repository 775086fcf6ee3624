// Finds NVIDIA's libraries on disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace treefold::cuda {

/// The latest major version of NVRTC that is looked for when no driver sets a limit.
inline constexpr int newest_nvrtc_major = 13;

/// What can be told of a copy of NVRTC from its files. Loading it would take longer than all the
/// rest of a start whose kernels are in the cache.
struct NvrtcInstallation {
  std::filesystem::path library;
  std::filesystem::path builtins;  ///< Empty if it does not lie beside the library.
  std::string version;             ///< Major and minor, as far as the file names say.
  std::uintmax_t size = 0;         ///< Tells builds of one version apart.
};

/// An NVRTC that compiles for an architecture such as "sm_70", of the highest major version up to
/// `newest_major` that has one. Throws `Unavailable`, naming the version to install.
NvrtcInstallation find_nvrtc(const std::string& architecture, int newest_major);

}  // namespace treefold::cuda
