// treefold devices
#include "command.hpp"
#include "support/console.hpp"
#include "support/json.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "treefold/device.hpp"

namespace treefold::cli {
namespace {

Json describe(const DeviceInfo& info) {
  return Json::object({{"device", to_string(info.device)},
                       {"name", info.name},
                       {"architecture", info.architecture},
                       {"driver", info.driver},
                       {"compute_units", info.compute_units},
                       {"min_plane_width", info.min_plane_width},
                       {"max_plane_width", info.max_plane_width},
                       {"memory_bytes", info.memory_bytes},
                       {"cache_bytes", info.cache_bytes},
                       {"has_float64", info.has_float64},
                       {"refusal", info.refusal.empty() ? Json() : Json(info.refusal)}});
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

class Devices final : public Command {
 public:
  void declare(Arguments& /*arguments*/) override {}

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
    for (const DeviceInfo& info : devices()) {
      list.push(describe(info));
      table.add_row({to_string(info.device), info.name, info.architecture,
                     std::to_string(info.compute_units), planes_text(info),
                     bytes_text(info.memory_bytes), info.driver, status_text(info)});
    }
    if (json) {
      print_json(Json::object({{"devices", list}}));
    } else {
      table.print();
    }
    return Status::Done;
  }
};

}  // namespace

std::unique_ptr<Command> make_devices() { return std::make_unique<Devices>(); }

}  // namespace treefold::cli
