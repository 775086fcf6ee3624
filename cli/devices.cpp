// treefold devices
#include "command.hpp"
#include "support/console.hpp"
#include "support/json_output.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "treefold/check.hpp"
#include "treefold/device.hpp"

namespace treefold::cli {
namespace {

Json device_json(const DeviceInfo& info) {
  return Json{{"device", to_string(info.device)},
              {"name", info.name},
              {"architecture", info.architecture},
              {"driver", info.driver},
              {"compute_units", info.compute_units},
              {"min_plane_width", info.min_plane_width},
              {"max_plane_width", info.max_plane_width},
              {"memory_bytes", info.memory_bytes},
              {"cache_bytes", info.cache_bytes},
              {"has_float64", info.has_float64},
              {"refusal", info.refusal.empty() ? Json() : Json(info.refusal)}};
}

std::string planes_text(const DeviceInfo& info) {
  if (info.max_plane_width == 0) return "none";
  if (info.min_plane_width == info.max_plane_width) return std::to_string(info.max_plane_width);
  return fmt::format("{}-{}", info.min_plane_width, info.max_plane_width);
}

std::string status_text(const DeviceInfo& info) {
  if (!info.refusal.empty()) return "refused: " + info.refusal;
  return info.has_float64 ? "ready" : "ready, without float64";
}

/// Adds the known answers' outcome to a device's record and status. Returns whether all were right.
bool check_answers(const DeviceInfo& info, Json& record, std::string& status) {
  const std::vector<CheckResult> results = check_device(info.device);
  std::vector<std::string> failures;
  for (const auto& [name, failure] : results) {
    if (failure.empty()) continue;
    failures.push_back(fmt::format("{}: {}", name, failure));
    report(fmt::format("{}: {}", to_string(info.device), failures.back()));
  }
  const std::size_t passed = results.size() - failures.size();
  record["check"] = {{"passed", passed}, {"failures", failures}};
  status = fmt::format("{}; {} of {} checks passed", failures.empty() ? status : "WRONG", passed,
                       results.size());
  return failures.empty();
}

class Devices final : public Command {
 public:
  void declare(CLI::App& app) override {
    app.add_flag("--check", check_,
                 "Run known answers on each device; exit with 1 if any is wrong");
  }

  Status run(bool json) override {
    Json list = Json::array();
    Table table({{"device"},
                 {"name"},
                 {"architecture"},
                 {"units", Align::Right},
                 {"planes", Align::Right},
                 {"memory", Align::Right},
                 {"driver"},
                 {"status"}});
    bool all_right = true;
    for (const DeviceInfo& info : devices()) {
      Json record = device_json(info);
      std::string status = status_text(info);
      if (check_ && info.refusal.empty()) all_right &= check_answers(info, record, status);
      list.push_back(record);
      table.add_row({to_string(info.device), info.name, info.architecture,
                     std::to_string(info.compute_units), planes_text(info),
                     bytes_text(info.memory_bytes), info.driver, status});
    }
    if (json) {
      print_json(Json{{"devices", list}});
    } else {
      table.print();
    }
    return all_right ? Status::Done : Status::Finding;
  }

 private:
  bool check_ = false;
};

}  // namespace

std::unique_ptr<Command> make_devices() { return std::make_unique<Devices>(); }

}  // namespace treefold::cli
