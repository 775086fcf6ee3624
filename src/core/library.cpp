#include "core/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"

namespace treefold {

Library::Library(const std::vector<std::string>& names, const std::string& advice,
                 const std::vector<std::string>& folders) {
  std::string reason;
  const auto open = [&](const std::string& file, int flags = 0) {
    // Drivers start threads and register exit handlers, so their code must stay mapped.
    handle_.reset(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE | flags));
    if (!handle_ && flags != RTLD_NOLOAD)
      reason += fmt::format("{}; ", dlerror());  // NOLINT(concurrency-mt-unsafe)
    return handle_ != nullptr;
  };
  const auto open_in_folders = [&](const std::string& name, bool of_python) {
    return std::ranges::any_of(folders, [&](const std::string& folder) {
      const std::string file = fmt::format("{}/{}", folder, name);
      return (folder.find("-packages/") != std::string::npos) == of_python &&
             access(file.c_str(), F_OK) == 0 && open(file);
    });
  };
  for (const std::string& name : names) {
    if (open(name, RTLD_NOLOAD) || open_in_folders(name, true)) return;
    if (open(name) || open_in_folders(name, false)) return;
  }
  fail(ErrorKind::Unavailable, "{}{}", reason, advice);
}

void Library::Close::operator()(void* handle) const { dlclose(handle); }

std::string Library::path() const {
  const link_map* map = nullptr;
  ensure(dlinfo(handle_.get(), RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0,
         "a loaded library has a link map");
  return map->l_name;
}

void* Library::find(const char* symbol) const { return dlsym(handle_.get(), symbol); }

Library::Symbol Library::operator[](const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) {
    fail(ErrorKind::Unavailable, "{} lacks {}; install a newer version", path(), symbol);
  }
  return {address};
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace treefold
