#pragma once

#include <optional>
#include <string_view>

#include "backend/cpu/cpu.hpp"
#include "backend/cpu/platform/host.hpp"
#include "runtime/plan_cache.hpp"

namespace treefold::test {

/// While it lives, the CPU back end plans as it would on another processor.
class AsProcessor {
 public:
  explicit AsProcessor(std::string_view instruction_set,
                       std::optional<bool> prefers_one_stream = std::nullopt) {
    become(instruction_set, prefers_one_stream);
  }
  AsProcessor(const AsProcessor&) = delete;
  AsProcessor& operator=(const AsProcessor&) = delete;
  ~AsProcessor() { become(cpu::instruction_sets().front(), std::nullopt); }

 private:
  static void become(std::string_view instruction_set, std::optional<bool> prefers_one_stream) {
    cpu::use_instruction_set(instruction_set);
    cpu::prefer_one_stream(prefers_one_stream);
    runtime::forget_plans();
  }
};

}  // namespace treefold::test
