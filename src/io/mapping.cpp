#include "io/mapping.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "core/memory.hpp"

namespace treefold::io {
namespace {

/// A fault maps the neighbours of a page too, as far as the ends of its page table.
constexpr std::uintptr_t page_table_bytes = std::uintptr_t{2} << 20;

/// The live mappings. Releasing any other memory would erase it.
struct Registry {
  std::shared_mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t, std::greater<>> end_by_begin;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Static tensors may be destroyed after it.
  return *instance;
}

}  // namespace

Bytes map_file(const File& file) {
  const auto size = static_cast<std::size_t>(file.size());
  if (size == 0) return {};
  void* base = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (base == MAP_FAILED) fail_with_errno("map it");

  const auto begin = reinterpret_cast<std::uintptr_t>(base);
  const std::shared_ptr<void> owner(base, [begin, size](void* mapping) {
    const std::unique_lock lock(registry().mutex);
    registry().end_by_begin.erase(begin);
    ::munmap(mapping, size);
  });
  const std::unique_lock lock(registry().mutex);
  registry().end_by_begin[begin] = begin + size;
  return {owner, {static_cast<const char*>(base), size}};
}

void release(std::string_view bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::shared_lock lock(registry().mutex);
  const auto mapping = registry().end_by_begin.lower_bound(address);
  if (mapping == registry().end_by_begin.end() || address >= mapping->second) return;

  const std::uintptr_t begin = std::max(mapping->first, address & -page_table_bytes);
  const std::uintptr_t end = std::min(
      mapping->second, (address + bytes.size() + page_table_bytes - 1) & -page_table_bytes);
  ::madvise(advance(bytes.data(), -static_cast<std::int64_t>(address - begin)), end - begin,
            MADV_DONTNEED);
}

void release(const TensorView& view) {
  if (view.device != Device{} || view.size() == 0) return;
  const ByteRange range = byte_range(view);
  release({static_cast<const char*>(advance(view.data, range.begin)),
           static_cast<std::size_t>(range.size())});
}

}  // namespace treefold::io
