#include "backend/gpu/segments/launches.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "backend/gpu/codegen/fold_source.hpp"
#include "backend/gpu/segments/source.hpp"
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "core/memory.hpp"

namespace treefold::gpu::segments {
namespace {

using graph::Grouping;

constexpr std::int64_t entry_words = 3;
constexpr std::int64_t most_lanes = 32;
constexpr std::int64_t positions_per_worker = 8;
/// Invalid offsets make the first merge write every result, however few pieces there are.
constexpr std::int64_t least_checking_blocks = 32;

/// What search.cl looks for.
struct Search {
  std::int64_t entries;
  std::int64_t shift = 0;
  std::int64_t weight = 0;
  std::int64_t targets;
  std::int64_t first_target = 0;
  std::int64_t target_step = 1;
  std::int64_t cleared_words = 0;
};

class Planner {
 public:
  Planner(const graph::SegmentTask& task, const Capabilities& capabilities)
      : task_(task),
        capabilities_(capabilities),
        length_(task.layout.length),
        folding_{task.grouping == Grouping::Ids ? task.after_sorting(DType::Int64) : task,
                 choose_shape(task), task.grouping == Grouping::Ids && !task.sorts_elements(),
                 task.grouping == Grouping::Offsets},
        shape_(folding_.shape),
        groups_(task.columns() / shape_.width),
        stretches_(length_ > shape_.piece ? ceil_div(length_, shape_.piece) : 0),
        index_{task.inputs(), 0} {
    for (int i = 0; i < task.graph.operand_count(); ++i) {
      operands_.push_back({i < task.inputs() ? i : i + 1, task.layout.operands[i].offset});
    }
  }

  Launches plan() && {
    launches_.shape = shape_;
    const std::int64_t header_words = 1 + 2 * stretches_ * entry_words;
    take({header_words, 8});
    states_ = take({2 * stretches_, task_.columns(), state_bytes(task_.graph)});
    if (task_.grouping == Grouping::Ids) add_sort();
    if (task_.grouping == Grouping::Table) add_table();
    shape_.along ? add_along(header_words) : add_across(header_words);
    add_merges();
    return std::move(launches_);
  }

 private:
  /// Room in the workspace for the product of these numbers of bytes.
  Pointer take(const Dims& factors) {
    const Pointer taken{Pointer::workspace, launches_.workspace_bytes};
    launches_.workspace_bytes += round_up(element_count(factors), 256);
    return taken;
  }

  Step& add(const std::string& source, std::int64_t blocks, std::vector<Pointer> pointers,
            std::vector<std::int64_t> parameters) {
    if (blocks > std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::InvalidArgument,
           "{} blocks are more than one launch can have; reduce the segments in parts", blocks);
    }
    std::vector<std::string>& sources = launches_.sources;
    const std::size_t number = std::ranges::find(sources, source) - sources.begin();
    if (number == sources.size()) sources.push_back(source);
    const bool overlaps = capabilities_.overlaps_launches && !launches_.steps.empty();
    return launches_.steps.emplace_back(Step{number,
                                             {.blocks = std::max<std::int64_t>(blocks, 1),
                                              .threads = block_threads,
                                              .overlaps_previous = overlaps},
                                             std::move(pointers),
                                             std::move(parameters)});
  }

  /// Gives where the counts are.
  Pointer add_search(Pointer index, const graph::TaskOperand& layout, const Search& search) {
    const Pointer counts = take({search.targets + 1, 8});
    const std::int64_t first_distance =
        search.entries == 0 ? 0 : std::int64_t{1} << (ceil_log2(floor_pow2(search.entries)) & ~1);
    add(search_source(layout),
        ceil_div(std::max(search.targets, search.cleared_words), block_threads),
        {index, counts, {Pointer::workspace, 0}},
        {search.entries, layout.view.byte_strides.back(), search.shift, search.weight,
         search.targets, search.first_target, search.target_step, first_distance,
         search.cleared_words});
    return counts;
  }

  void add_sort() {
    if (std::max(length_, task_.segments) > std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::InvalidArgument,
           "segment_reduce: a GPU takes fewer than 2^31 ids and segments, not {} and {}", length_,
           task_.segments);
    }
    const std::int64_t item_size =
        task_.sorts_elements() ? size_of(task_.graph.operand_type(0)) : 4;
    const std::int64_t tiles = ceil_div(length_, block_threads * sort_keys_per_thread);
    constexpr std::int64_t digits = 1 << sort_digit_bits;
    const Pointer counts = take({digits, tiles + 1, 4});
    const std::int64_t passes = ceil_div(ceil_log2(task_.segments + 1), sort_digit_bits);
    std::vector<std::pair<Pointer, Pointer>> buffers;
    while (std::ssize(buffers) < std::min<std::int64_t>(passes, 2)) {
      const Pointer keys = take({length_ + 1, 4});
      buffers.emplace_back(keys, take({length_ + 1, item_size}));
    }

    Pointer keys = index_;
    Pointer items = operands_[0];
    for (std::int64_t pass = 0; pass < passes && length_ > 0; ++pass) {
      const std::vector<std::int64_t> parameters{
          length_,
          task_.segments,
          tiles,
          pass * sort_digit_bits,
          task_.index.view.byte_strides[0],
          pass == 0 ? task_.layout.operands[0].reduced_strides[0] : item_size};
      const auto [sorted_keys, sorted_items] = buffers[pass % 2];
      add(sort_source(task_, SortStep::Count), tiles, {counts, keys}, parameters);
      add(sort_source(task_, SortStep::Scan), digits, {counts}, parameters);
      add(sort_source(task_, SortStep::Move), tiles,
          {counts, keys, items, sorted_keys, sorted_items}, parameters);
      keys = sorted_keys;
      items = sorted_items;
    }
    (task_.sorts_elements() ? operands_[0] : order_) = items;
    index_ = add_search(keys, {TensorView::contiguous(nullptr, DType::Int32, {length_}), 0, 4},
                        {.entries = length_, .targets = task_.segments + 1, .first_target = -1});
  }

  void add_table() {
    const std::int64_t words = task_.index.view.size();
    index_ = take({words, 8});
    for (std::int64_t word = 0; word < words; word += table_part_words) {
      const std::int64_t count = std::min(words - word, table_part_words);
      add(table_source(), ceil_div(count, block_threads),
          {{Pointer::workspace, index_.offset + 8 * word}}, {count})
          .table_word = word;
    }
  }

  void add_folding(const std::string& source, std::int64_t blocks,
                   std::array<std::int64_t, 3> knobs) {
    const graph::Layout& layout = folding_.task.layout;
    std::vector<std::int64_t> words{
        length_,        task_.segments, folding_.task.index.view.byte_strides.back(),
        groups_,        targets_,       counts_.offset,
        states_.offset, order_.offset,  knobs[0],
        knobs[1],       knobs[2]};
    for (const std::int64_t length : layout.kept) words.push_back(length);
    words.back() /= shape_.width;
    for (const graph::Operand& operand : layout.operands) {
      words.push_back(operand.reduced_strides[0]);
      for (const std::int64_t stride : operand.kept_strides) words.push_back(stride);
    }
    std::vector<Pointer> pointers = operands_;
    pointers.push_back(index_);
    pointers.push_back({Pointer::workspace, 0});
    add(source, blocks, std::move(pointers), std::move(words));
  }

  void add_along(std::int64_t header_words) {
    const std::int64_t tiles = ceil_div(length_ / shape_.depth + task_.segments, shape_.tile());
    targets_ = tiles + 1;
    counts_ = add_search(index_, folding_.task.index,
                         {.entries = task_.segments,
                          .shift = ceil_log2(shape_.depth),
                          .weight = 1,
                          .targets = targets_,
                          .first_target = -1,
                          .target_step = shape_.tile(),
                          .cleared_words = header_words});
    add_folding(fold_source(folding_), element_count({tiles, groups_}), {});
  }

  void add_across(std::int64_t header_words) {
    targets_ = stretches_;
    counts_ = add_search(index_, folding_.task.index,
                         {.entries = task_.segments,
                          .targets = targets_,
                          .target_step = shape_.piece,
                          .cleared_words = header_words});
    const std::int64_t lanes = std::min(ceil_pow2(groups_), most_lanes);
    const std::int64_t blocks_across = ceil_div(groups_, lanes);
    // A short segment is too little work for a thread.
    const std::int64_t per_worker = std::clamp<std::int64_t>(
        positions_per_worker * task_.segments / (length_ + 1), 1, positions_per_worker);
    const std::int64_t workers = stretches_ + ceil_div(task_.segments, per_worker);
    add_folding(fold_source(folding_),
                element_count({ceil_div(workers, block_threads / lanes), blocks_across}),
                {ceil_log2(lanes), blocks_across, per_worker});
  }

  void add_merges() {
    const std::string source = merge_source(folding_);
    for (std::int64_t distance = 1; distance < stretches_ || (distance == 1 && folding_.checks);
         distance *= merge_fan_in) {
      const std::int64_t blocks =
          std::max(ceil_div(2 * ceil_div(stretches_, distance) * groups_, block_threads),
                   distance == 1 && folding_.checks ? least_checking_blocks : 1);
      add_folding(source, blocks, {ceil_log2(distance), 2 * stretches_, blocks * block_threads});
    }
  }

  const graph::SegmentTask& task_;
  const Capabilities& capabilities_;
  std::int64_t length_;
  Folding folding_;
  const Shape& shape_;
  std::int64_t groups_;
  std::int64_t stretches_;  ///< 0 if no segment can have two pieces.
  std::int64_t targets_ = 0;
  std::vector<Pointer> operands_;
  Pointer index_;
  Pointer counts_{};
  Pointer states_{};
  Pointer order_{};
  Launches launches_;
};

}  // namespace

Launches plan_launches(const graph::SegmentTask& task, const Capabilities& capabilities) {
  return Planner(task, capabilities).plan();
}

}  // namespace treefold::gpu::segments
