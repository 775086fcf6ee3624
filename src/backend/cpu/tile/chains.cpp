// Joins float32 maps into *chains*, so that the values between them stay in registers.
//
//   s3 = cast s2
//   s4 = sub s3 s6     becomes     s5 = s2, sub s6, exp_non_positive
//   s5 = exp s4
//
// A chain has one running value, which each `Link` updates. Every map first becomes a chain by
// itself. If it is the only reader of a value that another chain makes, it takes over that chain's
// links, and the other is dropped.
#include <algorithm>
#include <optional>

#include "backend/cpu/schedule/policy.hpp"
#include "backend/cpu/tile/code.hpp"

namespace treefold::cpu {
namespace {

using graph::Op;
using Form = Link::Form;

std::optional<Form> form_of(DType type) {
  if (type == DType::Float32) return Form::Float32;
  if (type == DType::Float16) return Form::Float16;
  if (type == DType::BFloat16) return Form::BFloat16;
  return std::nullopt;
}

class Chainer {
 public:
  explicit Chainer(TileCode& code) : code_(code), slots_(code.slots), readers_(slots_.size()) {
    for (const Step* step : code.steps()) {
      for (const int slot : step->in) ++readers_[slot];
    }
  }

  void join(std::vector<Step>& steps) {
    makers_.assign(slots_.size(), nullptr);
    for (Step& step : steps) {
      if (step.action != Step::Action::Map) continue;
      step.links = links_of(step);
      makers_[step.out] = &step;
    }
    std::erase_if(steps, [&](const Step& step) {
      return step.action == Step::Action::Map && readers_[step.out] == 0;
    });
    for (auto step = steps.begin(); step != steps.end(); ++step) {
      if (is_worth_a_streaming_copy(*step)) code_.bypasses[step->index] = Bypass::ByCopy;
      if (step->links.empty() && !copies_words(*step)) continue;
      const auto next = std::next(step);
      const bool streams = next != steps.end() && is_worth_streaming(*next);
      if (streams) code_.bypasses[next->index] = Bypass::IfAligned;
      if (step->links.empty()) continue;
      if (streams || has_taken_over(*step)) {
        step->action = Step::Action::Chain;
        step->in = {};
      } else {
        step->links.clear();
      }
    }
  }

 private:
  bool copies_words(const Step& step) const {
    const DType type = slots_[step.out].type;
    return step.action == Step::Action::Map && step.op == Op::Cast && size_of(type) == 8 &&
           slots_[step.in[0]].type == type;
  }

  /// Whether a step stores an output that would not stay in cache. Streaming stores then save
  /// reading each of its cache lines before it is written.
  bool stores_too_much(const Step& step) const {
    if (step.action != Step::Action::Store) return false;
    const std::int64_t bytes = code_.operands[step.index].footprint();
    return bytes >= code_policy.min_streamed_bytes &&
           bytes + code_.operands[code_.main].footprint() >= code_policy.cache_bytes;
  }

  bool is_worth_a_streaming_copy(const Step& step) const {
    if (!stores_too_much(step) || slots_[step.in[0]].storage != Slot::Storage::Tile) return false;
    const Access& output = code_.operands[step.index];
    const std::int64_t row_bytes = code_.length * output.size();
    return code_.tiling.along && code_.tiling.positions == code_.length &&
           code_.length % packet != 0 && row_bytes >= code_policy.min_streamed_row_bytes &&
           output.has_rows_end_to_end(code_.length);
  }

  bool is_worth_streaming(const Step& step) const {
    if (!stores_too_much(step)) return false;
    const Access& output = code_.operands[step.index];
    const bool along = code_.tiling.along && slots_[step.in[0]].storage == Slot::Storage::Tile;
    const std::int64_t width = along ? code_.tiling.positions : code_.tiling.rows;
    return output.has_dense_lines(along) && width % packet == 0;
  }

  /// Whether a chain does the work of another step too. One that does not is faster as a plain map.
  static bool has_taken_over(const Step& step) {
    const std::size_t own_links = step.op == Op::Cast ? 2 : 3;
    return step.links.size() > own_links || std::ranges::any_of(step.links, [&](const Link& link) {
             return link.reads_slot() && std::ranges::count(step.in, link.slot) == 0;
           });
  }

  bool is_readable(int slot) const {
    const DType type = slots_[slot].type;
    return type == DType::Float32 || (form_of(type) && !slots_[slot].repeats);
  }

  /// Whether a chain can go on from the step that makes `slot`, in place of reading it.
  bool can_continue(int slot) const {
    const Step* maker = makers_[slot];
    return maker != nullptr && !maker->links.empty() && maker->links.size() < Link::most &&
           readers_[slot] == 1 && slots_[slot].type == DType::Float32 &&
           slots_[slot].storage != Slot::Storage::Kept;
  }

  std::size_t links_continued(int slot) const {
    return can_continue(slot) ? makers_[slot]->links.size() : 0;
  }

  /// A link that reads `slot`. Links widen 16-bit floats themselves, so it reads past a widening
  /// cast, which is dropped once nothing else reads it.
  Link operand(Link::Action action, int slot) {
    const Step* maker = makers_[slot];
    if (maker != nullptr && maker->op == Op::Cast && maker->links.size() == 2 &&
        slots_[slot].type == DType::Float32) {
      --readers_[slot];
      slot = maker->links.front().slot;
      ++readers_[slot];
    }
    return {action, slots_[slot].repeats ? Form::Scalar : *form_of(slots_[slot].type), slot};
  }

  std::vector<Link> start_from(int slot) {
    if (!can_continue(slot)) return {operand(Link::Action::Load, slot)};
    readers_[slot] = 0;
    const std::vector<Link>& links = makers_[slot]->links;
    return {links.begin(), links.end() - 1};
  }

  /// Empty if the step cannot be part of a chain.
  std::vector<Link> links_of(const Step& step) {
    auto [a, b, unused] = step.in;
    std::optional<Form> result = form_of(slots_[step.out].type);
    if (!result || !is_readable(a)) return {};
    std::vector<Link> links;
    switch (step.op) {
      case Op::Cast:
        if (slots_[a].type == slots_[step.out].type) {
          if (result != Form::Float32) return {};
          result = Form::Canonical;
        }
        links = start_from(a);
        break;
      case Op::ExpNonPositive:
        links = start_from(a);
        links.push_back({Link::Action::Exp});
        break;
      case Op::Add:
      case Op::Mul:
        if (links_continued(b) > links_continued(a)) std::swap(a, b);
        links = start_from(a);
        links.push_back(operand(step.op == Op::Add ? Link::Action::Add : Link::Action::Mul, b));
        break;
      case Op::Sub:
      case Op::Div:
        links = start_from(a);
        links.push_back(operand(step.op == Op::Sub ? Link::Action::Sub : Link::Action::Div, b));
        break;
      default: return {};
    }
    links.push_back({Link::Action::Store, *result, step.out});
    return links;
  }

  TileCode& code_;
  const std::vector<Slot>& slots_;
  std::vector<int> readers_;
  std::vector<const Step*> makers_;  ///< Of each slot, among the maps being joined.
};

}  // namespace

void join_chains(TileCode& code) {
  code.bypasses.resize(code.operands.size());
  Chainer chainer(code);
  for (Pass& pass : code.passes) {
    chainer.join(pass.row_steps);
    chainer.join(pass.tile_steps);
  }
}

}  // namespace treefold::cpu
