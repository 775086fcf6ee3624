#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace treefold::runtime {

/// Opens a device on first use, for the life of the process. Throws `Unavailable`, with the cause,
/// if it is missing or refused.
backend::Backend& backend_for(Device device);

/// Makes `device` name another back end, so that tests can run on an emulated one. Each name can
/// be taken once, before its first use.
void install_backend(Device device, std::unique_ptr<backend::Backend> backend);

}  // namespace treefold::runtime
