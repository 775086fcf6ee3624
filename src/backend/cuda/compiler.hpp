#pragma once

#include <string>

namespace treefold::cuda {

/// "NVRTC 13.0". Throws `Unavailable` if there is none for this architecture that the driver can
/// use.
std::string compiler_version(const std::string& architecture);

/// `compile_cubin` through the disk cache. NVRTC is loaded only on a miss.
std::string cached_cubin(const std::string& source, const std::string& architecture);

}  // namespace treefold::cuda
