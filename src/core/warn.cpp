#include "core/warn.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

namespace treefold {

void warn_once(std::string_view topic, std::string_view message) {
  static std::mutex mutex;
  static std::set<std::string> topics;
  const std::scoped_lock lock(mutex);
  if (!topics.emplace(topic).second) return;
  // Unlike fmt::print, this does not throw when the stream is closed.
  static_cast<void>(std::fputs(fmt::format("treefold: warning: {}\n", message).c_str(), stderr));
}

}  // namespace treefold
