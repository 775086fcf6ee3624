#include "programs/random_programs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "drivers/scratch_cache.hpp"
#include "support/op_traits.hpp"

namespace treefold::test {
namespace {

using enum DType;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  int below(std::int64_t count) { return static_cast<int>(engine_() % count); }
  bool one_in(int count) { return below(count) == 0; }

  template <typename T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

/// Tries random statements, and keeps those that the checker accepts.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : dice_(seed) {}

  Program run() {
    add_inputs();
    for (const int wanted = dice_.among({3, 8, 15, 40}); statements_ < wanted;) {
      try {
        for (const Expr& result : statement()) {
          // Broadcasting long axes against each other would soon exhaust memory.
          if (element_count(result.spec().shape) <= 300'000) values_.push_back(result);
        }
        ++statements_;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): ignore it, and try another.
      }
    }
    for (int i = 0; i < std::ssize(values_); ++i) {
      const DType type = values_[i].spec().dtype;
      if (type == Float8E5M2 || (i + 2 < std::ssize(values_) && !dice_.one_in(5))) continue;
      builder_.output(fmt::format("out{}", i), values_[i]);
    }
    builder_.output("last", cast(values_.back(), Float64));
    return builder_.build();
  }

 private:
  void add_inputs() {
    Dims domain;
    for (int rank = 1 + dice_.below(3); rank > 0; --rank)
      domain.push_back(dice_.among({1, 2, 5, 5, 8}));
    if (dice_.one_in(2)) domain[dice_.below(domain.size())] = dice_.among({0, 33, 256, 1000, 4099});
    type_ = dice_.among({Float32, Float32, Float32, BFloat16, Float16, Float64, Int32, UInt8});
    for (int i = 0, count = dice_.among({2, 4, 6, 20}); i < count; ++i) {
      Dims shape;
      for (int axis = i > 1 ? dice_.below(domain.size()) : 0; axis < domain.size(); ++axis) {
        shape.push_back(i > 1 && dice_.one_in(4) ? 1 : domain[axis]);
      }
      const DType type = i > 1 && dice_.one_in(4) ? dice_.among({Bool, Int64, Float8E5M2}) : type_;
      values_.push_back(builder_.input(fmt::format("in{}", i), {type, shape}));
    }
  }

  /// Mostly a recent value, which makes chains.
  Expr pick() {
    const auto count = std::ssize(values_);
    return values_[count - 1 -
                   dice_.below(dice_.one_in(2) ? std::min<std::int64_t>(count, 3) : count)];
  }

  std::vector<Expr> call(const char* function, const std::vector<ExprArgument>& arguments) {
    return builder_.call(function, arguments);
  }

  std::vector<Expr> statement() {
    const Expr x = pick();
    const Dims shape = x.spec().shape;
    switch (dice_.below(12)) {
      case 0:
        return call(
            dice_.among({"-", "~", "abs", "sqrt", "exp", "log", "tanh", "relu", "gelu_tanh"}),
            {{x}});
      case 1: return call(dice_.among({"+", "*", "/", "<"}), {{x}, {std::int64_t{3}}});
      case 2:
        return {cast(x, dice_.one_in(2) ? type_ : all_dtypes[dice_.below(all_dtypes.size())])};
      case 3: return call("where", {{pick()}, {x}, {pick()}});
      case 4: return {view(x, shape)};
      case 5:
      case 6:
      case 7: return reduction(x, shape);
      default:
        return call(dice_.among({"+", "+", "-", "-", "*", "*", "/", "maximum", "<=", "!=", "&"}),
                    {{x}, {pick()}});
    }
  }

  Expr view(const Expr& x, const Dims& shape) {
    if (shape.empty() || dice_.one_in(4)) return reshape(x, dice_.among<Dims>({{-1}, {2, -1}}));
    const int axis = dice_.below(shape.size());
    if (dice_.one_in(2)) {
      const int start = dice_.below(shape[axis] + 1);
      return slice(x, axis, start / 2, dice_.one_in(3) ? 1 : shape[axis] - start);
    }
    Dims longer = shape;
    longer.push_back(1);
    if (dice_.one_in(2)) std::rotate(longer.begin() + axis, longer.end() - 1, longer.end());
    return reshape(x, longer);
  }

  std::vector<Expr> reduction(const Expr& x, const Dims& shape) {
    const Reduction op = dice_.one_in(2)
                             ? dice_.among({Reduction::Sum, Reduction::Mean, Reduction::Max})
                             : all_reductions()[dice_.below(std::ssize(all_reductions()))];
    ExprOptions options{.keepdims = reduces_all_axes_by_default(op) && !dice_.one_in(3)};
    if (!shape.empty() && !dice_.one_in(6)) {
      options.axes = dice_.among<Dims>({{-1}, {-1}, {-1}, {0}, {1}, {0, -1}, {}});
    }
    if (dice_.one_in(6)) options.where = pick();
    if (dice_.one_in(8)) options.skip_nan = true;
    if (op == Reduction::Dot) options.other = pick();
    if (op == Reduction::LogProb || op == Reduction::CrossEntropy) options.ids = pick();
    if (op == Reduction::TopK) options.k = 2;
    if (takes(op, "weight") && dice_.one_in(2)) options.weight = pick();
    return reduce(op, x, options);
  }

  Dice dice_;
  ProgramBuilder builder_;
  std::vector<Expr> values_;
  DType type_ = Float32;
  int statements_ = 0;
};

Expr add_partials(std::vector<Expr> terms, Dice& dice) {
  const auto add = [&](const Expr& a, const Expr& b) { return dice.one_in(2) ? a + b : b + a; };
  for (const bool tree = dice.one_in(2); terms.size() > 1;) {
    std::vector<Expr> next{add(terms[0], terms[1])};
    for (std::size_t i = 2; i < terms.size(); ++i) {
      const bool pairs = tree && i + 1 < terms.size();
      next.push_back(pairs ? add(terms[i], terms[i + 1]) : terms[i]);
      if (pairs) ++i;
    }
    terms = next;
  }
  return terms[0];
}

}  // namespace

Program random_program(std::uint64_t seed) { return Generator(seed).run(); }

Program random_chip_program(std::uint64_t seed, int chips) {
  Dice dice(seed);
  ProgramBuilder builder(chips);
  const DType type = dice.among({Float32, BFloat16, Float16, Float64, Int8});
  const std::int64_t width = dice.among({1, 7, 48});
  Expr x = builder.input("x", {type, {dice.among({1, 5, 19}), width}});
  for (int layer = 0, layers = 1 + dice.below(3); layer < layers; ++layer) {
    const std::int64_t hidden = dice.among({5, 37, 300});
    const Expr up = builder.input(fmt::format("up{}", layer), {type, {width, hidden}});
    const Expr down = builder.input(fmt::format("down{}", layer), {type, {hidden, width}});
    const bool multiplies = is_float(type) && !dice.one_in(4);
    std::vector<Expr> partials;
    for (int chip = 0, start = 0; chip < chips; ++chip) {
      const std::int64_t left = hidden - start;
      const auto length = chip + 1 == chips ? left : dice.below(2 * left / (chips - chip) + 1);
      builder.on(chip);
      const Expr rows = slice(down, 0, start, length);
      if (multiplies) {
        const Expr h = matmul(x, slice(up, 1, start, length));
        partials.push_back(matmul(dice.one_in(2) ? tanh(h) : relu(h) / 16, rows));
      } else {
        partials.push_back(x * cast(sum(rows, {.axes = 0}), type));
      }
      start += static_cast<int>(length);
    }
    builder.on({});
    const Expr y = add_partials(partials, dice);
    if (dice.one_in(2)) builder.output(fmt::format("y{}", layer), y);
    x = is_float(type) ? rms_norm(x + y) : x + y;
  }
  builder.output("z", x);
  return builder.build();
}

Inputs::operator NamedViews() const { return {tensors.begin(), tensors.end()}; }

Inputs random_inputs(const Program& program, std::uint64_t seed, Device device, bool strided) {
  Dice dice(seed);
  const Values values = strided && dice.one_in(4) ? Values::Special : Values::Moderate;
  Inputs inputs;
  for (const auto& [name, spec] : program.inputs()) {
    Storage storage;
    if (strided && !dice.one_in(3)) {
      for (int axis = 0; axis < spec.shape.size(); ++axis) {
        storage.order.push_back(axis);
        std::swap(storage.order.back(), storage.order[dice.below(axis + 1)]);
        storage.steps.push_back(dice.among({1, 1, -1, 2}));
      }
      storage.offset = dice.among({0, 1, 8});
      storage.byte_swapped = dice.one_in(6);
    }
    inputs.tensors[name] = place(store(random_tensor(spec, seed++, values), storage), device);
  }
  return inputs;
}

testing::AssertionResult same_outputs(const NamedTensors& expected, const NamedTensors& actual) {
  if (expected.size() != actual.size()) return testing::AssertionFailure() << "other outputs";
  for (const auto& [name, tensor] : expected) {
    if (auto same = same_bits(tensor, actual.at(name)); !same) return same << " in " << name;
  }
  return testing::AssertionSuccess();
}

std::string example(const std::string& name) {
  // Tests that were built elsewhere are run from the root of a checkout.
  const std::filesystem::path folder =
      std::filesystem::exists(EXAMPLES) ? EXAMPLES : "examples/programs";
  return read_file(folder / name);
}

}  // namespace treefold::test
