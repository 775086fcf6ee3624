// The arguments of a reduction. Its keywords are the rows of the tables of options, and `out`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "array.hpp"
#include "conversions.hpp"
#include "treefold/options.hpp"
#include "treefold/segments.hpp"

namespace treefold::python {

/// The input and options of a call, with the arrays that they view.
class CallArguments {
 public:
  /// `access` and `name` are as in `Array`, and apply to every array that the call reads.
  CallArguments(Reduction op, nb::handle input, Access access = Access::Read, nb::handle name = {});

  /// For functions that take an op by name. `axis` is `...` if the caller left it out.
  CallArguments(Reduction op, nb::handle input, nb::handle axis, const nb::dict& keywords);

  /// Sets one option. `None` keeps its default, except that for `axis` it means every axis.
  void set(std::string_view name, nb::handle value);

  /// Sets every option in `keywords`. If they hold `offsets`, or `ids` and `segments`, the call is
  /// one of `segment_reduce`, and these are returned instead.
  std::optional<Segments> set_all_but_segments(const nb::dict& keywords);

  /// Reads one more array, which lives as long as the call.
  TensorView view_of(nb::handle array);
  std::vector<std::optional<TensorView>> views_of(const nb::tuple& arrays_or_nones);

  /// The first library that took up an offer, or null.
  nb::handle taker() const;

  /// Whether the call ends in about the time that it takes to hand the GIL over and get it back.
  bool is_brief() const;

  /// What the call returns once its work is queued: `out` if it has any, or else `results`.
  Any finish(std::span<const Tensor> results) const;

  Array x;
  ReduceOptions options;        ///< Its stream is that of `x`.
  std::vector<Array> operands;  ///< Behind the options that are tensors.
  std::vector<Array> out;

 private:
  void set_field(const OptionInfo& option, nb::handle value, Axes& field);
  void set_field(const OptionInfo& option, nb::handle value, std::optional<TensorView>& field);
  static void set_field(const OptionInfo& option, nb::handle value, auto& field) {
    if (!value.is_none()) read_field(option.name, value, field);
  }
  void add_output(nb::handle array);

  Reduction op_;
  Access access_;
  nb::handle name_;
  int rank_;  ///< Of the input, after it is broadcast with a second factor.
  bool lists_every_axis_ = false;
};

/// A keyword as a signature shows it.
struct Keyword {
  OptionInfo option;
  std::string annotation;
  nb::object default_value;
  std::string_view kind;  ///< "tensor", "axes", "dtype", "bool", "int", "float" or "text".
};

/// Those that say how a call or a program runs.
std::vector<Keyword> execution_keywords();

/// All of a reduction's, `axis` first.
std::vector<Keyword> reduction_keywords();

/// "keepdims: bool = False, ...", for the `nb::sig` of a function that takes `**keywords`. It
/// leaves out `axis`, which is positional, and the one named `except`.
std::string signature_of(const std::vector<Keyword>& keywords, std::string_view except = {});

}  // namespace treefold::python
