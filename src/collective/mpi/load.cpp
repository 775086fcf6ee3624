#include <dlfcn.h>

#include <filesystem>

#include "collective/mpi/component.hpp"
#include "core/library.hpp"

namespace treefold {
namespace {

std::string own_folder() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_folder), &info);
  return std::filesystem::path(info.dli_fname).parent_path();
}

}  // namespace

Group Group::mpi_world(const GroupOptions& options) {
  // It is never unloaded, since MPI is finalised at exit.
  static const Library& component = *new Library(
      {own_folder() + "/" TREEFOLD_MPI_LIBRARY, TREEFOLD_MPI_LIBRARY},
      "install MPI (on Debian, libopenmpi-dev) and build Treefold with its MPI component");
  decltype(&treefold_mpi_world) const open = component["treefold_mpi_world"];
  return from_transport(std::unique_ptr<Transport>(open(options)), options);
}

}  // namespace treefold
