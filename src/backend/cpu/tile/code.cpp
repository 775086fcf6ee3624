// Finishes tile code whose steps are chosen: lays out its scratch, spreads the prefetching over its
// steps, and prints it.
#include "backend/cpu/tile/code.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "backend/cpu/schedule/policy.hpp"
#include "core/fail.hpp"

namespace treefold::cpu {
namespace {

using Storage = Slot::Storage;
using Action = Step::Action;

std::int64_t take_scratch(TileCode& code, std::int64_t bytes) {
  const std::int64_t offset = code.scratch_bytes;
  code.scratch_bytes += round_up(bytes, cache_line);
  return offset;
}

void lay_out_stacks(TileCode& code) {
  const Tiling& tiling = code.tiling;
  // A block's last run is padded from its own start.
  const std::int64_t padded_rows = round_up(tiling.rows, packet) + (tiling.run > 0 ? packet : 0);
  code.stack_area.first = code.scratch_bytes;
  for (Stack& stack : code.stacks) {
    stack.saved_offset = code.state_bytes;
    for (std::size_t i = 0; i < stack.fold.fields.size(); ++i) {
      stack.field_offsets[i] = stack.level_bytes;
      stack.level_bytes += padded_rows * size_of(stack.fold.fields[i]);
      code.state_bytes += size_of(stack.fold.fields[i]);
    }
    const int depth =
        !stack.fold.kernel.is_tree() ? 1 : ceil_log2(std::max(tiling.piece, tiling.pieces));
    stack.offset = take_scratch(code, (depth + 1) * stack.level_bytes);
  }
  code.stack_area.count = code.scratch_bytes - code.stack_area.first;
  for (ScanStack& scan : code.scans) {
    scan.offset = take_scratch(code, scan.bytes());
    scan.shared_offset = scan.offset - code.scans.front().offset;
  }
}

std::vector<int> slots_read(const Step& step) {
  std::vector<int> slots(step.in.begin(), step.in.end());
  for (const Link& link : step.links) {
    if (link.action != Link::Action::Store) slots.push_back(link.slot);
  }
  std::erase(slots, 0);
  return slots;
}

/// A buffer is free again after its last reader. Only a slot of the same shape takes it over, which
/// makes it safe for a map to write over its own argument.
void lay_out_buffers(TileCode& code) {
  const std::vector<const Step*> steps = code.steps();
  std::vector<const Step*> last_reader(code.slots.size());
  for (const Step* step : steps) {
    for (const int slot : slots_read(*step)) last_reader[slot] = step;
  }

  std::map<std::tuple<Storage, int, std::int64_t, std::int64_t, bool>, std::vector<std::int64_t>>
      unused;
  const auto unused_like = [&](const Slot& slot) -> std::vector<std::int64_t>& {
    return unused[{slot.storage, size_of(slot.type), slot.bytes, slot.line, slot.repeats}];
  };
  const auto is_buffer = [](const Slot& slot) {
    return slot.storage == Storage::Rows || slot.storage == Storage::Tile;
  };
  std::vector<bool> placed(code.slots.size());
  for (const Step* step : steps) {
    for (const int index : slots_read(*step)) {
      const Slot& slot = code.slots[index];
      if (!is_buffer(slot) || last_reader[index] != step) continue;
      last_reader[index] = nullptr;
      unused_like(slot).push_back(slot.offset);
    }
    Slot& out = code.slots[step->out];
    if (!is_buffer(out) || placed[step->out]) continue;
    placed[step->out] = true;
    std::vector<std::int64_t>& offsets = unused_like(out);
    if (offsets.empty()) offsets.push_back(take_scratch(code, out.bytes));
    out.offset = offsets.back();
    offsets.pop_back();
  }
}

/// Cycles for each row of a tile that has `positions`.
double step_cost(const Step& step, std::int64_t positions, const TileCode& code) {
  int cost = 0;
  if (step.action == Action::Load || step.action == Action::Store) {
    const bool along = code.tiling.along && positions > 1;
    const Access& access = code.operands[step.index];
    const std::int64_t run = (along ? access.reduced() : access.kept()).last().length;
    const bool copies =
        code.tiling.run == 0 && run < (along ? code.tiling.positions : code.tiling.rows);
    cost = !access.has_dense_lines(along) ? cost_policy.strided_copy : copies ? access.size() : 0;
  } else if (step.action == Action::Chain) {
    for (const Link& link : step.links) {
      cost += link.action == Link::Action::Exp || link.action == Link::Action::Div
                  ? cost_policy.slow_link
                  : cost_policy.link;
    }
  } else if (step.action == Action::Fold) {
    const FoldChoice& fold = code.stacks[step.index].fold;
    cost =
        1 + (fold.is_slight ? 0 : size_of(fold.fields[0]) * static_cast<int>(fold.fields.size()));
  } else if (step.action == Action::Scan) {
    cost = cost_policy.exp;  // A few shuffles and a dozen joins cost about as much.
  } else if (step.action != Action::BindOutput) {
    cost =
        cost_of(step.op == graph::Op::Input ? graph::Op::Cast : step.op, code.slots[step.out].type);
  }
  return static_cast<double>(cost * positions) / packet;
}

std::string to_string(const std::vector<Link>& links) {
  constexpr std::array names{"", ", add ", ", sub ", ", mul ", ", div ", ", exp_non_positive", ""};
  std::string text;
  for (const Link& link : links) {
    text += names[static_cast<int>(link.action)];
    if (link.reads_slot()) text += fmt::format("s{}", link.slot);
  }
  return text;
}

std::string to_string(const Step& step, const TileCode& code) {
  const Slot& out = code.slots[step.out];
  std::string args;
  for (const int slot : step.in) {
    if (slot != 0) args += fmt::format(" s{}", slot);
  }
  const auto define = [&](std::string_view what) {
    return fmt::format("s{}: {} = {}{}{}", step.out, to_string(out.type), what, args,
                       out.storage == Storage::Kept ? " (kept)" : "");
  };
  switch (step.action) {
    case Action::Load: return define(fmt::format("load input {}", step.index));
    case Action::BindOutput:
      return fmt::format("bind s{} to output {}", step.out, step.index - code.input_count);
    case Action::Store:
      return fmt::format("store{} in output {}", args, step.index - code.input_count);
    case Action::Broadcast: return define("broadcast");
    case Action::Alarm: return "alarm if" + args;
    case Action::Position: return define("position");
    case Action::Choose: return define("choose lines");
    case Action::Pick: return define("pick");
    case Action::Fold:
      return fmt::format("fold{} to its {}", args, code.stacks[step.index].fold.name);
    case Action::Scan:
      return define(fmt::format("scan by {}", to_string(code.scans[step.index].combiner())));
    case Action::Chain: return define(to_string(step.links));
    case Action::Map: break;
  }
  return define(step.op == graph::Op::Input ? "swap_bytes" : to_string(step.op));
}

}  // namespace

std::vector<const Step*> TileCode::steps() const {
  std::vector<const Step*> all;
  for (const Pass& pass : passes) {
    for (const Step& step : pass.row_steps) all.push_back(&step);
    for (const Step& step : pass.tile_steps) all.push_back(&step);
  }
  return all;
}

void lay_out_scratch(TileCode& code) {
  take_scratch(code, std::ssize(code.slots) * std::int64_t{sizeof(TileView)});
  code.levels_offset = take_scratch(code, std::ssize(code.stacks) * std::int64_t{sizeof(Levels)});
  if (const auto& input_transpose = code.tiling.input_transpose) {
    code.panel_offset = take_scratch(code, input_transpose->buffer_bytes());
  }
  lay_out_stacks(code);
  lay_out_buffers(code);
  const std::int64_t tiles = ceil_div(code.length, code.tiling.positions);
  for (const int kept : code.kept_slots) {
    code.slots[kept].offset = take_scratch(code, tiles * code.slots[kept].bytes);
  }
}

void share_prefetching(TileCode& code) {
  const std::int64_t positions = code.tiling.positions;
  const std::int64_t large = code.operands[code.main].footprint() / code_policy.prefetched_divisor;
  const auto cost = [&](const Step& step, std::int64_t count) {
    return step_cost(step, count, code);
  };
  const auto note = [&](std::vector<int>& streams, const Step& step) {
    if (step.action != Action::Load && step.action != Action::Store) return;
    if (code.operands[step.index].footprint() >= large) streams.push_back(step.index);
  };

  // Where a block is one tile, the next is fetched during all its steps.
  const bool whole = code.is_one_tile();
  double total = 0;
  for (Pass& pass : code.passes) {
    pass.start = total;
    for (const Step& step : pass.row_steps) {
      if (whole) pass.weight += cost(step, 1);
      note(code.streams, step);
    }
    for (const Step& step : pass.tile_steps) {
      pass.weight += cost(step, positions);
      note(code.streams, step);
      note(pass.streams, step);
    }
    total += pass.weight;
  }
  for (Pass& pass : code.passes) {
    const double scale = Prefetcher::whole / (whole ? total : pass.weight);
    const auto share = [&](Step& step, std::int64_t count) {
      step.share = static_cast<int>(std::ceil(cost(step, count) * scale));
    };
    for (Step& step : pass.tile_steps) share(step, positions);
    if (whole) std::ranges::for_each(pass.row_steps, [&](Step& step) { share(step, 1); });
    pass.start /= total;
    pass.weight /= total;
  }
}

std::string to_string(const TileCode& code) {
  std::string text = fmt::format("# {}, {} bytes of scratch for each thread\n", code.isa->name,
                                 code.scratch_bytes);
  for (const Pass& pass : code.passes) {
    for (const Step& step : pass.row_steps) text += to_string(step, code) + '\n';
    if (!pass.tile_steps.empty()) text += "for each tile:\n";
    for (const Step& step : pass.tile_steps) text += "  " + to_string(step, code) + '\n';
  }
  return text;
}

}  // namespace treefold::cpu
