#include "program/parallel/agreement.hpp"

#include <algorithm>
#include <sstream>

#include "collective/algorithms.hpp"
#include "core/hash.hpp"
#include "program/checks.hpp"
#include "program/parallel/all_reduce.hpp"
#include "program/text/text.hpp"

namespace treefold::program {
namespace {

std::uint64_t hash_statements(const Module& module) {
  std::uint64_t hash = 0;
  std::istringstream lines(to_text(module));
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find('#'));
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty()) hash = stable_hash(line, hash);
  }
  return hash;
}

std::uint64_t hash_interface(const Module& module) {
  std::string text;
  for (const auto& [index, statement] : all_reduces_of(module)) {
    text += fmt::format("{} {} {} {};", statement.name, short_name(statement.op.tensor.spec()),
                        to_string(statement.order), to_string(statement.accumulator));
  }
  for (const ValueId output : module.outputs) {
    const NamedValue& value = module.values[output];
    text += fmt::format("{} {};", value.name, short_name(value.spec));
  }
  return stable_hash(text);
}

void require_one_program(std::span<const Fingerprint> all) {
  const auto differ = [](std::ptrdiff_t a, std::ptrdiff_t b) {
    fail(ErrorKind::Mismatch,
         "run_as_rank: the ranks disagree on the program: rank {} and rank {} "
         "run different ones",
         a, b);
  };
  const auto knows_whole = [](const Fingerprint& one) { return one.whole != Fingerprint::unknown; };
  const std::ptrdiff_t witness = std::ranges::find_if(all, knows_whole) - all.begin();
  for (std::ptrdiff_t rank = 0; rank < std::ssize(all); ++rank) {
    const Fingerprint& own = all[rank];
    if (own.interface != all[0].interface) differ(0, rank);
    if (knows_whole(own) && own.whole != all[witness].whole) differ(witness, rank);
    if (own.chip != Fingerprint::any_chip && own.chip != rank) {
      fail(ErrorKind::Mismatch, "run_as_rank: rank {} was given the program of chip {}", rank,
           own.chip);
    }
  }
}

}  // namespace

Fingerprint fingerprint_of(const Module& module) {
  // With no all-reduce, nothing of a chip's own reaches the outputs, and all chips run the same.
  const bool is_whole = all_reduces_of(module).empty();
  return {hash_interface(module), is_whole ? hash_statements(module) : Fingerprint::unknown};
}

Fingerprint fingerprint_of(const Module& part, const Module& whole, int chip) {
  if (!whole.declares_chips || all_reduces_of(part).empty()) return fingerprint_of(part);
  return {hash_interface(part), hash_statements(whole), chip};
}

void run_together(Group& group, Stream stream, const std::function<Fingerprint()>& prepare,
                  const std::function<void()>& run) {
  using collective::Exchange;
  Exchange::run(group.impl(), collective::Collective::RunProgram, stream, [&](Exchange& exchange) {
    const Fingerprint own = prepare();
    // A group that compares nothing never waits for the stream, which a gather to the host would.
    if (!exchange.info().compares_headers) return exchange.finish();
    const std::vector<Fingerprint> all = collective::gather_records(exchange, own);
    exchange.finish();
    require_one_program(all);
  });
  try {
    run();
  } catch (...) {
    group.abort();
    throw;
  }
}

}  // namespace treefold::program
