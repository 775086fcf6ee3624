// Optional libraries, loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace treefold {

class Library {
 public:
  /// Loads the first of `names` that the dynamic loader finds or one of `folders` holds. Throws
  /// `Unavailable` with the loader's reason, followed by `advice` on what to install.
  ///
  /// The first copy of a library that a process loads serves everything that needs the name later.
  /// Python packages such as PyTorch work only with the copy that was installed with them, so
  /// folders in a Python installation come before the loader's, which may hold an older one.
  Library(const std::vector<std::string>& names, const std::string& advice,
          const std::vector<std::string>& folders = {});

  /// The file that was loaded.
  std::string path() const;

  /// The address of a symbol, or null.
  void* find(const char* symbol) const;

  /// Converts to the type of the function pointer that it initialises.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function*>(address);
    }
  };

  /// `int (*init)(unsigned) = library["cuInit"];`. Throws `Unavailable` if the symbol is missing.
  Symbol operator[](const char* symbol) const;

 private:
  struct Close {
    void operator()(void* handle) const;
  };
  std::unique_ptr<void, Close> handle_;
};

/// The paths of the shared objects that this process has loaded.
std::vector<std::string> loaded_libraries();

}  // namespace treefold
